"""A Parquet file or a folder of them, whose row groups any process can read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Request
from distsparse.io.files import open_file, reading
from distsparse.io.formats.folders import table_parts
from distsparse.io.formats.tabular.typed import read_parts
from distsparse.io.limits import check_shape, check_unpacked
from distsparse.io.names import listed


@dataclass(frozen=True)
class RowGroup:
    location: str
    index: int
    n_rows: int
    # Columns that the path gives, as in label=cat/part-0.parquet.
    keys: tuple[tuple[str, str], ...] = ()
    # The file's own account of the group. Workers have no use for it.
    metadata: pq.RowGroupMetaData | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[object, ...]:
        return RowGroup, (self.location, self.index, self.n_rows, self.keys)

    def null_counts(self) -> dict[str, int] | None:
        if self.metadata is None:
            return None
        columns = map(self.metadata.column, range(self.metadata.num_columns))
        return {c.path_in_schema: c.statistics.null_count or 0 for c in columns if c.statistics}

    def read(self, columns: Sequence[str] | None = None, n_rows: int | None = None) -> pa.Table:
        keys = {key: value for key, value in self.keys if columns is None or key in columns}
        stored = None if columns is None else [name for name in columns if name not in keys]
        with reading(self.location, "Parquet"), open_file(self.location) as file:
            parquet = pq.ParquetFile(file)
            if n_rows is None:
                table = parquet.read_row_group(self.index, stored)
            else:
                table = pa.table(next(parquet.iter_batches(n_rows, [self.index], stored)))
        for key, value in keys.items():
            is_null = value == "__HIVE_DEFAULT_PARTITION__"
            cell = pa.scalar(None if is_null else value, pa.string())
            table = table.append_column(key, pa.repeat(cell, len(table)))
        return table if columns is None else table.select(columns)


def row_groups(request: Request) -> list[RowGroup]:
    location = request.location
    groups: list[RowGroup] = []
    names: list[str] = []
    for part in table_parts(request, "Parquet"):
        with reading(part, "Parquet"), open_file(part) as file:
            metadata = pq.read_metadata(file)
        own = metadata.schema.to_arrow_schema().names
        names = names or own
        if different := set(names) ^ set(own):
            raise InputError(
                f"{part} and the parts before it differ in {listed(sorted(different))}."
            )
        folders = part.removeprefix(location).split("/")[:-1]
        pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
        keys = tuple((key, unquote(value)) for key, value in pairs if key not in own)
        for index in range(metadata.num_row_groups):
            group = metadata.row_group(index)
            n_bytes = max(group.total_byte_size, 8 * group.num_rows * len(own))
            check_unpacked(f"A row group of {part}", (n_bytes,), np.uint8)
            groups += [RowGroup(part, index, group.num_rows, keys, group)] * (group.num_rows > 0)
    check_shape(location, (sum(group.n_rows for group in groups),))
    return groups


def read_parquet(request: Request) -> Contents:
    return read_parts(row_groups(request), request, "Parquet")
