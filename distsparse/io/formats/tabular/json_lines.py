"""JSON Lines: an object on each line, in a file or a folder of parts."""

import pyarrow as pa
import pyarrow.json

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Request
from distsparse.io.files import open_file, reading
from distsparse.io.formats.folders import table_parts
from distsparse.io.formats.tabular.typed import read_held
from distsparse.io.limits import lines_of

_BLOCK_BYTES = 2**22


def read_json_lines(request: Request) -> Contents:
    return read_held(read_table(request), request, "JSON Lines")


def read_table(request: Request) -> pa.Table:
    tables = [_read(part) for part in table_parts(request, "JSON Lines")]
    return pa.concat_tables(tables, promote_options="permissive").flatten()


def _read(location: str) -> pa.Table:
    content, longest = bytearray(), 0
    with reading(location, "JSON Lines"), open_file(location) as file:
        for line in lines_of(file, location):
            content += line
            longest = max(longest, len(line))
        # A line must fit in a block.
        options = pyarrow.json.ReadOptions(block_size=max(_BLOCK_BYTES, 2 * longest))
        try:
            return pyarrow.json.read_json(pa.BufferReader(content), options)
        except pa.ArrowInvalid as error:
            raise InputError(
                f"{location} is not JSON Lines: {str(error)[:300].rstrip('.')}. Write one object "
                "on each line, and give each key values of one type."
            ) from error
