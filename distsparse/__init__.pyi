from .errors import InputError as InputError
from .status import Status as Status
