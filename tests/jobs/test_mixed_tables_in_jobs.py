"""Mixed tables and free text, from the user's file or DataFrame to the answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import distsparse
from distsparse import FrameletClustering, InputError, load_model, make_classifier, save_model

WORDS = [["late", "parcel", "courier", "lost"], ["refund", "money", "charged", "twice"]]


def letters(classes, random):
    return [
        f"hello there {' '.join(random.choice(WORDS[c], 3))} {random.integers(99)}" for c in classes
    ]


def table(count=120, seed=0):
    """The town tells the class."""
    random = np.random.default_rng(seed)
    classes = np.arange(count) % 2
    return pd.DataFrame(
        {
            "name": [f"Person {seed}-{row}" for row in range(count)],
            "kg": np.where(
                random.random(count) < 0.1, np.nan, random.normal(70, 9, count).round(1)
            ),
            "town": np.array(["Köln", "Oslo", "Bonn", "Rome"])[
                classes + 2 * random.integers(2, size=count)
            ],
            "seen": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(300, size=count), "D"),
            "label": np.array(["near", "far"])[classes],
        }
    )


def test_a_table_saved_in_other_ways_gives_the_same_answers(tmp_path):
    frame, cubes = table(), []
    frame["letter"] = letters(np.arange(120) // 2 % 2, np.random.default_rng(0))
    frame.loc[60:, "label"] = None
    shouted = frame.assign(town=frame.town.str.upper() + " ", letter=frame.letter.str.upper())
    other = {"sep": ";", "decimal": ",", "encoding": "utf-16", "date_format": "%d/%m/%Y"}
    for name, saved, style in (("plain", frame, {}), ("other", shouted, other)):
        saved.to_csv(path := tmp_path / f"{name}.csv", index=False, **style)
        classified = distsparse.classify(path, path, tmp_path / f"{name}-classified.zarr")
        cubes.append([classified, distsparse.cluster(path, tmp_path / f"{name}-clustered.zarr")])
    for plain, other in zip(*cubes, strict=True):
        assert_array_equal(plain["label"], table().label.to_numpy(str))
        assert_array_equal(plain["label"], other["label"])
        assert_allclose(plain["confidence"], other["confidence"], atol=1e-5)


def test_next_year_a_new_town_and_labels_with_a_full_stop_are_answered_and_scored(tmp_path):
    queries = table(40, 1)
    queries = queries.assign(seen=queries.seen + pd.Timedelta(days=730), label=queries.label + ".")
    queries.loc[:19, "town"] = "Lima"
    cube = distsparse.classify(table(), queries, tmp_path / "out.zarr")
    assert cube.attrs["summary"]["scored"] == 40
    assert (cube["status"] == 1).all()
    assert_array_equal(cube["label"][20:], table(40).label[20:].to_numpy(str))
    assert cube["confidence"][20:].min() > 0.8 > cube["confidence"][:20].median().compute()


def test_a_column_in_other_units_is_named_with_its_own_values(tmp_path):
    training, queries = table().fillna(70), table(40, 1).fillna(70)
    grams = queries.assign(kg=1000 * queries.kg)
    with pytest.raises(InputError) as caught:
        distsparse.classify(training, grams, tmp_path / "out.zarr")
    assert (
        f"column 'kg' runs from {grams.kg.min():g} to {grams.kg.max():g}, and the training data's "
        f"from {training.kg.min():g} to {training.kg.max():g}."
    ) in str(caught.value)


def test_gaps_in_the_queries_alone_are_filled_or_skipped(tmp_path):
    random = np.random.default_rng(0)
    whole = pd.DataFrame(random.normal(size=(60, 3)) + np.arange(60)[:, None] % 2 * 9).add_prefix(
        "x"
    )
    holed, truth = whole.mask(np.eye(60, 3, dtype=bool)), np.arange(60) % 2
    training = whole.assign(label=truth)
    assert_array_equal(distsparse.classify(training, holed, tmp_path / "a.zarr")["label"], truth)
    skipped = distsparse.classify(training, holed, tmp_path / "b.zarr", on_invalid="skip")
    assert np.flatnonzero(skipped["status"] == 6).tolist() == [0, 1, 2]
    for model in (make_classifier(), FrameletClustering()):
        assert_array_equal(model.fit(whole, truth).predict(holed), truth)
        with pytest.raises(InputError, match="NaN"):
            model.predict(holed.to_numpy())


@pytest.mark.parametrize("make", [make_classifier, FrameletClustering])
def test_estimators_take_a_frame_and_match_its_columns_by_name(make):
    frame, new = table(), table(20, 1)
    before = frame.copy()
    model = make().fit(frame.drop(columns="label"), frame.label)
    assert model.column_kinds_ == ["unused", "number", "category", "date"]
    assert_array_equal(model.predict(new[["seen", "town", "kg"]]), new.label)
    assert frame.equals(before)
    with pytest.raises(InputError, match=r"lacks columns.*'town'"):
        model.predict(new.drop(columns="town"))


@pytest.mark.parametrize("form", [list, pd.Series])
@pytest.mark.parametrize("make", [make_classifier, FrameletClustering])
def test_estimators_take_plain_strings(make, form):
    classes = np.arange(40) % 2
    model = make().fit(form(letters(classes, np.random.default_rng(0))), classes)
    assert model.predict(form(["Lost my PARCEL", "a refund of money"])).tolist() == [0, 1]


def test_a_saved_model_reads_files_and_frames(tmp_path):
    frame, new = table(), table(20, 1)
    frame["letter"], new["letter"] = (
        letters(np.arange(n) % 2, np.random.default_rng(n)) for n in (120, 20)
    )
    model = make_classifier().fit(frame.drop(columns="label"), frame.label)
    save_model(model, path := tmp_path / "model.zarr")
    assert_allclose(load_model(path).predict_proba(new), model.predict_proba(new), atol=1e-5)
    new.drop(columns="name").to_csv(tmp_path / "new.csv", index=False)
    cube = distsparse.classify(path, tmp_path / "new.csv", tmp_path / "out.zarr")
    assert cube.attrs["summary"]["accuracy"] == 1
