"""The error that blames the input rather than the program."""


class InputError(ValueError):
    """Bad data or parameters. The message says what is wrong, where, and what to do."""
