"""Cell Ranger's counts, which are stored as genes by cells: three text files, or one of HDF5."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Data, Request
from distsparse.io.files import open_file, reading
from distsparse.io.formats import cell_ranger_beside, folders
from distsparse.io.formats.cells.anndata import SPARSE_PARTS
from distsparse.io.formats.containers import SparseRows, samples_first
from distsparse.io.labels import as_texts
from distsparse.io.limits import check_sparse_shape, check_unpacked, lines_of
from distsparse.io.names import counted, listed
from distsparse.io.shaping import choose_features
from distsparse.stores import locations

_GENES = "Gene Expression"


def read_matrix_files(request: Request) -> Contents:
    from distsparse.io.formats.sparse_text import load_matrix_market

    place = request.location
    matrix, barcodes, features = cell_ranger_beside(place) or folders.cell_ranger_files(
        place, locations.list_names(place)
    )
    cells, genes = _rows(barcodes), _rows(features)
    with reading(matrix, "MatrixMarket"):
        counts = load_matrix_market(matrix)
    # Some other programs write the same three files with the cells as rows.
    data = samples_first(counts, samples_last=counts.shape[0] == len(genes))
    # A feature's line has its id and, if there are more cells, its name and its type.
    names, types = [row[:2][-1] for row in genes], [[*row[2:], _GENES][0] for row in genes]
    return _counts(data, [row[0] for row in cells], names, types, place)


def read_h5(request: Request) -> Contents:
    from distsparse.io.formats.hdf5 import open_hdf5, stored_array

    place = request.location
    with open_hdf5(place) as root:
        # Before version 3, each genome has a group of its own.
        key = "matrix" if "matrix" in root else next(iter(root))
        if key != "matrix" and len(root) > 1:
            raise InputError(f"{place} has several genomes: {listed(root)}. Give one's folder.")
        group = root[key]

        def texts(*keys: str) -> list[str]:
            if not (present := [key for key in keys if key in group]):
                return []
            array = stored_array(group, present[0], place)
            check_unpacked(place, array.shape, array.dtype)
            return as_texts(array[()]).tolist()

        shape = tuple(map(int, group["shape"][:2][::-1]))
        sizes = [stored_array(group, part, place).size for part in SPARSE_PARTS]
        check_sparse_shape(place, shape, sizes[0])
        # Compressed by column, genes by cells are the same arrays as cells by genes by row.
        data = SparseRows(partial(open_hdf5, place), [f"{key}/{p}" for p in SPARSE_PARTS], shape)
        names = texts("features/name", "gene_names")
        return _counts(data, texts("barcodes"), names, texts("features/feature_type"), place)


def _rows(location: str) -> list[list[str]]:
    with reading(location, "a text table"), open_file(location) as file:
        lines = (line.decode().strip() for line in lines_of(file, location))
        return [line.split("\t") for line in lines if line]


def _counts(
    data: Data, cells: Sequence[str], names: Sequence[str], types: Sequence[str], place: str
) -> Contents:
    if data.shape != (len(cells), len(names)):
        raise InputError(
            f"{place} has {counted(len(cells), 'barcode')} and {counted(len(names), 'feature')} in "
            f"Cell Ranger's layout, but a matrix of shape {data.shape[::-1]}."
        )
    contents = Contents("Cell Ranger", data, ids=np.array(cells, object), kind="counts")
    contents.feature_names = np.array(names, object)
    if _GENES in types and (others := sorted(set(types) - {_GENES})):
        choose_features(contents, np.flatnonzero(np.array(types) == _GENES))
        contents.notes.append(
            f"Left out, as they are no genes: the features of type {listed(others)}"
        )
    return contents
