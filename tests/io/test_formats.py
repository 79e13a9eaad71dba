import gzip
import pickle
import struct

import dask.array
import fsspec
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import xarray as xr
import zarr
from fsspec.implementations.memory import MemoryFileSystem
from PIL import Image
from sklearn.datasets import dump_svmlight_file

from distsparse import InputError, ReadOptions, convert
from distsparse.io.fingerprints import fingerprint
from distsparse.io.samples import is_sparse, read_rows, refuse_invalid, rows_source
from tests.io.opening import ids, labels, opened, refusal, values

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 6)) * (RANDOM.random((40, 6)) < 0.7)
Y = np.tile([7, -2, 3, 3], 10)
FRAME = pd.DataFrame(X, columns=list("abcdef")).assign(label=Y)


def write_idx(path, array, code):
    header = struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.tobytes()))


def idx(path):
    write_idx(path, X.astype(">f8"), 0x0E)
    write_idx(path.with_name("a-labels-idx1-ubyte.gz"), Y.astype("i1"), 0x09)


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["X"], file["y"] = X, Y


def matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["fea"], file["gnd"] = X.T, Y[None].astype(float)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def anndata(path, form="csr", codes=None):
    matrix = scipy.sparse.csr_array(X).asformat(form)
    with h5py.File(path, "w") as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": f"{form}_matrix", "shape": X.shape})
        group["data"], group["indices"], group["indptr"] = (
            matrix.data,
            matrix.indices,
            matrix.indptr,
        )
        file["obs/_index"], file["var/_index"] = [f"cell{i}" for i in range(40)], list("abcdef")
        file["obs"].attrs["_index"] = file["var"].attrs["_index"] = "_index"
        classes, own_codes = np.unique(Y, return_inverse=True)
        file["obs/cell_type/categories"] = classes
        file["obs/cell_type/codes"] = own_codes if codes is None else codes
        file["obs/n_genes"] = np.arange(40)


def parquet_parts(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for number in range(14):  # part.10 must come after part.2.
        FRAME[3 * number : 3 * number + 3].to_parquet(path / f"part.{number}.parquet", index=False)


def arff(path):
    header = "".join(f"@attribute {name} real\n" for name in "abcdef")
    body = FRAME.to_csv(index=False, header=False)
    path.write_text(f"% remark\n@relation r\n{header}@attribute kind {{7,-2,3}}\n@data\n{body}")


def xarray_store(path):
    dataset = xr.Dataset({"data": (("feature", "sample"), X.T), "label": ("sample", Y)})
    dataset.to_zarr(path, encoding={"data": {"chunks": (2, 7)}}, consolidated=False)


WRITERS = {
    "a.npz": lambda path: np.savez_compressed(path, X=X, y=Y),
    "fortran.npz": lambda path: np.savez(path, X=np.asfortranarray(X).astype(">f8"), y=Y),
    "a-images-idx3-ubyte.gz": idx,
    "a.mat": lambda path: scipy.io.savemat(path, {"fea": X, "gnd": Y * 1.0}),
    "columns.mat": lambda path: scipy.io.savemat(path, {"X": X.T, "Y": Y}, do_compression=True),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"X": scipy.sparse.csc_array(X), "Y": Y}),
    "v73.mat": matlab_73,
    "a.h5": hdf5,
    "a.h5ad": anndata,
    "csc.h5ad": lambda path: anndata(path, "csc"),
    "a.parquet": lambda path: FRAME.to_parquet(path, row_group_size=7),
    "vectors.parquet": lambda path: pd.DataFrame({"embedding": list(X), "label": Y}).to_parquet(
        path
    ),
    "parts": parquet_parts,
    "a.arff": arff,
    "libsvm": lambda path: dump_svmlight_file(X, Y, str(path), zero_based=False),
    "a.txt": lambda path: np.savetxt(path, np.c_[Y, X], "%26.18e"),
    "a.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "xarray.zarr": xarray_store,
    "plain.zarr": lambda path: zarr.save_group(path, X=X, y=Y),
}
LAZY = ["v73.mat", "a.h5", "a.h5ad", "a.parquet", "parts", "xarray.zarr", "plain.zarr"]


class Remote(MemoryFileSystem):
    """Reads by ranges, through the kind of file that object stores give."""

    protocol = "remote"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.replace("remote://", "memory://"))

    def _open(self, path, mode="rb", **options):
        return fsspec.spec.AbstractBufferedFile(self, path, mode)


fsspec.register_implementation("remote", Remote, clobber=True)


@pytest.fixture
def written(tmp_path, name):
    WRITERS[name](tmp_path / name)
    return tmp_path / name


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_reads_the_same_from_a_path_a_url_and_its_conversion(written, tmp_path):
    fsspec.filesystem("memory").put(str(tmp_path), f"/{tmp_path.name}", recursive=True)
    url = f"remote://{tmp_path.name}/{written.name}"
    convert(written, tmp_path / "converted.zarr")
    for source in (written, url, tmp_path / "converted.zarr"):
        dataset = opened(source)
        np.testing.assert_allclose(values(dataset), X, rtol=1e-14)
        assert labels(dataset) == Y.tolist()
    assert fingerprint(url) == fingerprint(url) != fingerprint(written)


@pytest.mark.parametrize("name", LAZY)
def test_workers_can_read_their_own_rows(written):
    source = rows_source(opened(written))
    source[:3]
    sent = pickle.dumps(source)
    assert source.shared
    assert X[1].tobytes() not in sent
    for rows in (slice(5, 23), np.array([31, 2, 2, -1]), Y == 3, slice(0, 0), slice(None, None, 9)):
        block = pickle.loads(sent)[rows]
        np.testing.assert_array_equal(block.toarray() if source.sparse else block, X[rows])


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.9])
@pytest.mark.parametrize(
    "name", [n for n in WRITERS if "." in n and n[-4:] not in ("zarr", ".txt", "arff")]
)
def test_a_cut_file_is_refused_by_name(written, share):
    content = written.read_bytes()
    written.write_bytes(content[: int(share * len(content))])
    assert str(written) in refusal(written)


def test_cut_text_formats_name_the_line(tmp_path):
    (tmp_path / "svm").write_text("1 1:0.5 2:1\n-1 1:0.25\n1 1:0.5 2:")
    assert "line 3" in refusal(tmp_path / "svm")
    arff(tmp_path / "a.arff")
    (tmp_path / "a.arff").write_text((tmp_path / "a.arff").read_text()[:-30])
    assert "line 50" in refusal(tmp_path / "a.arff")


def test_a_store_that_lost_a_chunk_is_refused(tmp_path):
    convert(FRAME, tmp_path / "a.zarr")
    (tmp_path / "a.zarr/data/c/0/0").unlink()
    assert "lacks 1 of the 1 chunks of 'data'" in refusal(tmp_path / "a.zarr")


def test_mismatched_arrays_and_parts_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=Y[:-1])
    assert "39 labels in 'y'" in refusal(tmp_path / "a.npz")
    np.savez(tmp_path / "b.npz", first=X, second=X, y=Y)
    assert "`features`" in refusal(tmp_path / "b.npz")
    parquet_parts(tmp_path / "parts")
    FRAME.drop(columns="c").to_parquet(tmp_path / "parts/part.5.parquet")
    assert "part.5.parquet and the parts before it differ in 'c'" in refusal(tmp_path / "parts")


def test_pickles_are_never_loaded(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(tmp_path / "a.npz", X=X, y=np.array([Marker()] * 40))
    assert "pickled" in refusal(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()


def test_an_archive_of_two_parts_serves_as_training_data_and_as_queries(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=X[:30], y_train=Y[:30], x_test=X[30:], y_test=Y[30:])
    assert labels(opened(tmp_path / "a.npz")) == Y[:30].tolist()
    np.testing.assert_array_equal(values(opened(tmp_path / "a.npz", "queries")), X[30:])


def test_npy_takes_its_labels_from_a_second_file(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", Y)
    dataset = opened(tmp_path / "x.npy", labels=tmp_path / "y.npy")
    np.testing.assert_array_equal(read_rows(dataset, slice(3, 9)), X[3:9])
    assert labels(dataset) == Y.tolist()
    np.save(tmp_path / "y.npy", Y[1:])
    assert "39 labels and no ids" in refusal(tmp_path / "x.npy", labels=tmp_path / "y.npy")


@pytest.mark.parametrize("name", ["a.mat", "v73.mat"])
def test_matlab_images_run_down_columns(written):
    by_column = X.reshape(40, 3, 2).transpose(0, 2, 1)
    np.testing.assert_array_equal(values(opened(written, image_shape="2x3")), by_column)
    by_row = opened(written, image_shape="2x3", pixel_order="rows")
    np.testing.assert_array_equal(values(by_row), X.reshape(40, 2, 3))


def test_libsvm_queries_take_the_training_width(tmp_path):
    (tmp_path / "train").write_text("1 0:1 3:2\n2 1:1\n")
    (tmp_path / "test").write_text("1 1:5\n")
    queries = opened(tmp_path / "test", "queries", opened(tmp_path / "train"))
    assert values(queries).tolist() == [[0, 5, 0, 0]]


def test_anndata_keeps_names_and_missing_categories(tmp_path):
    anndata(tmp_path / "a.h5ad", codes=[0, 1, -1, -1] * 10)
    dataset = opened(tmp_path / "a.h5ad", "cluster")
    assert labels(dataset) == [-2, 3, None, None] * 10
    assert ids(dataset)[:2] == ["cell0", "cell1"]
    assert is_sparse(dataset.isel(sample=[3, 1]))


def test_labels_in_the_names_of_parquet_folders(tmp_path):
    FRAME.assign(label=list("abab") * 10).to_parquet(
        tmp_path, partition_cols=["label"], index=False
    )
    dataset = opened(tmp_path)
    np.testing.assert_array_equal(values(dataset), np.r_[X[::2], X[1::2]])
    assert labels(dataset) == ["a"] * 20 + ["b"] * 20


def test_a_wide_sparse_input_is_never_made_dense(tmp_path):
    wide = scipy.sparse.eye_array(50_000, 10_000_000, format="csr")
    scipy.sparse.save_npz(tmp_path / "a.npz", wide, compressed=False)
    assert convert(tmp_path / "a.npz", tmp_path / "a.zarr") == 50_000
    assert (read_rows(opened(tmp_path / "a.zarr", "data")) != wide).nnz == 0


@pytest.mark.parametrize(
    "data", [X.astype("f4"), X > 0, np.asfortranarray(X), dask.array.from_array(X, ((3, 30, 7), 2))]
)
def test_arrays_in_memory(data):
    dataset = opened(xr.Dataset({"data": (("sample", "feature"), data), "label": ("sample", Y)}))
    np.testing.assert_array_equal(values(dataset), np.asarray(data))
    assert labels(dataset) == Y.tolist()


def test_a_dataframe_keeps_its_index_and_is_matched_by_name():
    frame = FRAME.set_axis([f"s{i}" for i in range(40)])
    queries = opened(frame[list("fedcba")], "queries", opened(frame))
    np.testing.assert_array_equal(values(queries), X)
    assert ids(queries) == list(frame.index)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_nan_and_infinity_are_refused_by_row_and_column(form):
    data = X.copy()
    data[4, 2], data[9, 5] = np.nan, np.inf
    with pytest.raises(InputError, match=r"rows '4', '9' .* features '2', '5'"):
        refuse_invalid(opened(form(data), "queries"))


def test_a_fingerprint_follows_the_data_and_the_labels_but_not_stray_files(tmp_path):
    folder, label_file = tmp_path / "photos", tmp_path / "labels.csv"
    folder.mkdir()
    Image.new("L", (2, 2)).save(folder / "a.png")
    label_file.write_text("a.png,x")
    options = ReadOptions(labels=label_file)
    seen = [fingerprint(folder, options)]
    (folder / "report.html").touch()
    assert fingerprint(folder, options) == seen[0]
    for change in (lambda: label_file.write_text("a.png,xy"), (folder / "b.png").touch):
        change()
        seen.append(fingerprint(folder, options))
    assert len(set(seen)) == 3
    assert fingerprint(X) == fingerprint(X.copy()) != fingerprint(X + np.eye(40, 6))


@pytest.mark.parametrize(
    ("file", "options", "shape", "n_classes"),
    [
        ("Yale_32x32.mat", {"image_shape": "32x32"}, (165, 32, 32), 15),
        ("ORL_32x32_v73.mat", {"image_shape": "32x32"}, (400, 32, 32), 40),
        ("pgm_faces", {}, (12, 112, 92), 3),
        ("iris.arff", {}, (150, 4), 3),
        ("heart_scale", {}, (270, 13), 2),
        ("GunPoint_TRAIN.txt", {}, (50, 150), 2),
        ("GunPoint_TRAIN.ts", {}, (50, 150), 2),
        ("../banknote.csv", {}, (1372, 4), 2),
    ],
)
def test_public_files(data_folder, file, options, shape, n_classes):
    dataset = opened(data_folder / "formats" / file, **options)
    assert (values(dataset).shape, len(set(labels(dataset)))) == (shape, n_classes)
    if len(shape) == 3:  # An upright face is nearly its own mirror image.
        face = values(dataset).mean(axis=0)
        assert abs(face - face[:, ::-1]).mean() < abs(face - face[::-1]).mean()


def test_the_leukemia_table_with_its_labels_shuffled(data_folder, tmp_path):
    truth = pd.read_csv(data_folder / "formats/data_set_ALL_AML_labels.csv", index_col="patient")
    truth.sample(frac=1, random_state=0).to_csv(tmp_path / "labels.csv")
    table = data_folder / "formats/data_set_ALL_AML_train.csv"
    dataset = opened(table, labels=tmp_path / "labels.csv")
    assert labels(dataset) == truth.loc[ids(dataset), "cancer"].tolist()
    expected = pd.read_csv(table)[list(map(str, ids(dataset)))].T
    np.testing.assert_array_equal(values(dataset), expected)


def test_a_libsvm_index_is_the_same_feature_in_both_files(tmp_path):
    (tmp_path / "train").write_text("1 1:1 3:2\n2 2:1\n")
    (tmp_path / "test").write_text("1 0:9 1:5\n2 2:7\n")
    queries = opened(tmp_path / "test", "queries", opened(tmp_path / "train"))
    assert values(queries).tolist() == [[5, 0, 0], [0, 7, 0]]
    queries = opened(tmp_path / "test", "queries", opened(np.eye(3), "data"))
    assert values(queries).tolist() == [[9, 5, 0], [0, 0, 7]]


@pytest.mark.parametrize("names", [["A", "B", "C", "A"], ["cat", "lynx", "été", "cat"]])
def test_matlab_73_labels_of_characters_are_text(tmp_path, names):
    width = max(map(len, names))
    with h5py.File(tmp_path / "a.mat", "w") as file:
        file["X"] = X[:4].T
        file["y"] = np.array([[*map(ord, name.ljust(width))] for name in names], "u2").T
        file["y"].attrs["MATLAB_class"] = np.bytes_("char")
    assert labels(opened(tmp_path / "a.mat")) == names


@pytest.mark.parametrize("n_channels", [1, 3])
def test_ts_signals(tmp_path, n_channels):
    signals = X.reshape(40, n_channels, -1)
    lines = [
        ":".join([*(",".join(map(str, c)) for c in s), str(y)])
        for s, y in zip(signals, Y, strict=True)
    ]
    text = (
        "#A remark\n@problemName a\n@timeStamps false\n@classLabel true 7 -2 3\n@data\n"
        + "\n".join(lines)
    )
    (tmp_path / "a.ts").write_text(text)
    dataset = opened(tmp_path / "a.ts")
    np.testing.assert_array_equal(values(dataset), signals.transpose(0, 2, 1).squeeze())
    assert labels(dataset) == Y.tolist()
    text += "\n" + "1,?,2:" * signals.shape[1] + "3"
    (tmp_path / "a.ts").write_text(text)
    last = np.atleast_3d(values(opened(tmp_path / "a.ts")))[-1, :, 0]
    np.testing.assert_array_equal(last, [1, np.nan, 2, *[np.nan] * (signals.shape[2] - 3)])
    (tmp_path / "a.ts").write_text(text.replace("@timeStamps false", "@equalLength true"))
    assert "line 46, differs from the first signal" in refusal(tmp_path / "a.ts")
    (tmp_path / "a.ts").write_text(text + "\n1:2:3:4:5:6:7:8:3")
    assert "line 47, has 8 channels" in refusal(tmp_path / "a.ts")


@pytest.mark.parametrize("option", ["features", "label_column", "id_column", "ignore_columns"])
def test_an_option_with_nothing_to_choose_is_refused(tmp_path, option):
    np.save(tmp_path / "x.npy", X)
    assert f"`{option}`" in refusal(tmp_path / "x.npy", "data", **{option: "a"})


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.gml", "GML format. Save it as an edge list"),
        ("a.rds", "R's RDS"),
        ("a.tar.gz", "Unpack"),
    ],
)
def test_formats_that_are_not_read_are_named(tmp_path, name, words):
    (tmp_path / name).write_bytes(gzip.compress(b"graph [ ]"))
    assert words in refusal(tmp_path / name)


def test_an_hdf5_file_that_the_caller_holds_open(tmp_path):
    hdf5(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5"):
        np.testing.assert_array_equal(values(opened(tmp_path / "a.h5")), X)
