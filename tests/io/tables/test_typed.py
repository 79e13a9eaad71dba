import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from distsparse.io.samples import is_sparse
from distsparse.io.tables import preview
from tests.io.opening import ids, labels, opened, refusal, values

X = np.random.default_rng(0).normal(size=(30, 3)).round(3)
LABELS = ["thé", "a, b", "✓"] * 10
FRAME = pd.DataFrame(X, columns=list("abc")).assign(label=LABELS)


def assert_clean(dataset):
    np.testing.assert_array_equal(values(dataset), X)
    assert labels(dataset) == LABELS


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(30) % 7 * 11, name="visit"),
        pd.Index([f"s{i}" for i in range(30)], name="well"),
        pd.Index(np.arange(30)[::-1] * 3),
        pd.RangeIndex(100, 160, 2),
    ],
)
def test_a_pandas_index_is_the_ids_and_no_feature(tmp_path, index):
    frame = FRAME.set_axis(index)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=8)
    for source in (frame, tmp_path / "a.parquet"):
        dataset = opened(source, label_column="last")
        assert_clean(dataset)
        assert ids(dataset) == index.tolist()


def test_unfinished_parts_are_passed_over(tmp_path):
    (tmp_path / "_temporary/0").mkdir(parents=True)
    for name in ("part-0.parquet", "_temporary/0/part-1.parquet"):
        FRAME.to_parquet(tmp_path / name)
    assert_clean(opened(tmp_path))


@pytest.mark.parametrize(
    "pattern", ["{}-00000-of-00001.parquet", "data/{}/0.parquet", "split={}/0.parquet", "my_{}.csv"]
)
def test_a_folders_splits_are_not_merged(tmp_path, pattern):
    for split, frame in (("train", FRAME), ("test", FRAME[:5]), ("validation", FRAME[:2])):
        (path := tmp_path / pattern.format(split)).parent.mkdir(parents=True, exist_ok=True)
        getattr(frame, f"to_{path.suffix[1:]}")(path, index=False)
    assert_clean(opened(tmp_path))
    assert len(ids(opened(tmp_path, "queries"))) == 5
    assert len(ids(opened(tmp_path, "cluster", features="validation"))) == 2
    assert "which are not merged" in refusal(tmp_path, "cluster")


def test_a_declared_column_of_numbers_may_begin_with_a_long_gap(tmp_path, monkeypatch):
    monkeypatch.setattr("distsparse.io.formats.tabular.typed.PREVIEW_CELLS", 1)
    FRAME.assign(late=[None] * preview.PREVIEW_ROWS + [1.5] * 6).to_parquet(tmp_path / "a.pq")
    assert values(opened(tmp_path / "a.pq"))[-1].tolist() == [*X[-1], 1.5]


def test_categories_are_categories_whatever_they_look_like():
    bands = pd.Categorical(["<100", ">=100"] * 15)
    frame = FRAME.assign(band=bands, code=pd.Categorical([1, 5, 7] * 10)).astype(
        {"label": "category"}
    )
    assert opened(frame).attrs["column_kinds"] == ["number"] * 3 + ["category"] * 2
    assert labels(opened(frame.drop(columns="label"), label_column="code")) == [1, 5, 7] * 10


def test_dask_frames_and_arrays_of_unknown_length():
    frame = dd.from_pandas(FRAME, npartitions=4)
    assert_clean(opened(frame))
    assert ids(opened(frame[frame.a > 0])) == np.flatnonzero(X[:, 0] > 0).tolist()
    np.testing.assert_array_equal(values(opened(frame[["a", "b", "c"]].to_dask_array(), "data")), X)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json.gz", "lines", "parts"])
def test_json_lines(tmp_path, name):
    frame = pd.DataFrame({"tags": [["x"]] * 30, "vector": X.tolist(), "label": LABELS})
    if name == "parts":
        dd.from_pandas(FRAME, npartitions=12).to_json(f"{tmp_path}/parts/*.jsonl")
    else:
        frame.to_json(tmp_path / name, orient="records", lines=True)
    assert_clean(opened(tmp_path / name))


def test_other_json_is_named(tmp_path):
    FRAME.to_json(tmp_path / "a.json", orient="records", indent=1)
    assert "is not JSON Lines" in refusal(tmp_path / "a.json")


ARFF = """% A remark
@RELATION r
@attribute 'the band' {'<100','>=100','none held'}
@attribute\ta\tinteger
@attribute absent real
@attribute seen date "yyyy-MM-dd"
@attribute note string
@attribute flag {0,1}
@attribute kind {plain,'thé vert','a, b'}
@data
"""


def test_arff_is_read_as_it_declares(tmp_path):
    rows = ["<100,1.5,?,2024-01-01,x,0,plain", "'none held',2,?,2024-01-02,'y, z',1,'thé vert'"]
    rows += ["'>=100',?,?,?,?,1,'a, b'", "<100,4,?,?,?,0,?"]
    (tmp_path / "a.arff").write_text(ARFF + "\n".join(rows), encoding="utf-8")
    dataset = opened(tmp_path / "a.arff")
    assert values(dataset)[:, [1, 3]].tolist() == [[1.5, 0], [2, 1], [None, 1], [4, 0]]
    assert dataset.attrs["column_kinds"] == ["category", "number", "date", "number"]
    assert labels(dataset) == ["plain", "thé vert", "a, b", None]


def test_sparse_arff_stays_sparse(tmp_path):
    rows = "{1 1.5,5 1,6 'a, b'}\n{}\n{0 '>=100',2 3,6 'thé vert'}\n"
    (tmp_path / "a.arff").write_text(ARFF + rows, encoding="utf-8")
    dataset = opened(tmp_path / "a.arff")
    assert is_sparse(dataset)
    assert values(dataset).tolist() == [[0, 0, 1.5, 0, 1], [0, 0, 0, 0, 0], [1, 0, 0, 3, 0]]
    assert list(dataset["feature"][:3]) == ["the band=>=100", "the band=none held", "a"]
    assert labels(dataset) == ["a, b", "plain", "thé vert"]
