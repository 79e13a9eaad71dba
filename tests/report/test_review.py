import csv
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import distsparse
from distsparse.cli.app import main
from distsparse.report.inputs import Inputs
from distsparse.report.review.cases import Evidence
from distsparse.report.review.picks import described, worklist
from distsparse.report.review.writing import write_review
from tests.browser import browser  # noqa: F401
from tests.stores.made_cubes import make_cube

CLASSES = ["=SUM(A1)", "<b>bold</b> & 日本", "007", "2024-01-05"]
NEW_CLASS = '@new "class"; </script>'
ID_FORMS = ["00{}", "{}e5", "={}+1", "20{:02}-03-01", "<img src=x onerror=alert({})>", "'{}", "{}"]
OPENINGS = ["=HYPERLINK(A1)", "</template></script><script>alert(1)</script>", '-1,"2";3\n4']


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def open_page(browser):  # noqa: F811
    """Open a page offline. The test fails on any request, dialog or error."""
    events = []

    def open_page(name, **options):
        page = browser.new_context(offline=True, **options).new_page()
        is_own = ("data:", "blob:", Path(name).resolve().as_uri())
        page.on("request", lambda r: r.url.startswith(is_own) or events.append(r.url))
        for event in ("dialog", "pageerror", "console"):
            page.on(event, lambda happening: events.append(happening))
        page.goto(is_own[-1])
        return page

    yield open_page
    assert events == []


def run(command):
    assert main(command.split()) == 0


def given_labels(location):
    cube = distsparse.open_cube(location)
    pairs = zip(cube["sample"].values.tolist(), cube["given_label"].values.tolist(), strict=True)
    return {sample: label for sample, label in pairs if label}


def saved(page, name):
    with page.expect_download() as download:
        page.keyboard.press("Control+s")
    assert download.value.suggested_filename == name
    download.value.save_as(name)


def shown_id(page):
    return page.locator("#name").text_content().removeprefix("Sample ")


@pytest.fixture
def messages():
    """Texts on four topics, of which eight have a label in messages.csv."""
    random, rows = np.random.default_rng(0), np.arange(84)
    topics = [[f"{stem}{letter}" for letter in "abcdefgh"] for stem in ("pay", "fly", "eat", "run")]
    table = pd.DataFrame(
        {
            "id": [ID_FORMS[row % 7].format(row // 7 + 1) for row in rows],
            "text": [" ".join([OPENINGS[r % 3], *random.choice(topics[r % 4], 9)]) for r in rows],
            "truth": np.array(CLASSES)[rows % 4],
        }
    )
    table[["id", "text"]].assign(label=table["truth"][:8]).to_csv("messages.csv", index=False)
    return table.set_index("id")


def test_three_rounds_by_commands_alone(messages, open_page):
    truth = messages["truth"].to_dict()
    expected = dict(list(truth.items())[:8])
    run("cluster messages.csv -o 0.zarr")

    run("review 0.zarr -n 24 -o first.csv")
    with Path("first.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["sample", "label", "reason", "proposed", "runner_up", "doubt", "text"]
    assert [row["label"] for row in rows] == [""] * 24
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())
    for row in rows[:20]:
        sample = row["sample"].removeprefix("'")
        row["label"] = expected[sample] = truth[sample]
    pd.DataFrame(rows).to_csv("first.csv", index=False, sep=";")
    run("cluster 0.zarr --labels first.csv -o 1.zarr")
    assert given_labels("1.zarr") == expected

    run("review 1.zarr -n 20 -o second.xlsx")
    book = openpyxl.load_workbook("second.xlsx")
    for sample, label, *others in book.active.iter_rows(min_row=2):
        assert {cell.data_type for cell in (sample, *others[1:3], others[-1])} == {"s"}
        name = sample.value
        assert name not in expected
        assert others[-1].value == " ".join(messages["text"][name].split())
        label.value = expected[name] = truth[name]
        label.data_type = "s"  # As when it is typed into a cell that is formatted as text.
    book.save("second.xlsx")
    run("cluster 1.zarr --labels second.xlsx -o 2.zarr")
    assert given_labels("2.zarr") == expected

    run("review 2.zarr -n 16 -o third.html")
    page = open_page("third.html")
    keys = page.keyboard
    for _ in range(10):  # Accept the proposal.
        sample = shown_id(page)
        assert page.locator("#shown blockquote").text_content() == messages["text"][sample]
        expected[sample] = page.locator("#candidates b").first.text_content()
        keys.press("Enter")
    keys.press("ArrowRight")  # Skip one.
    for name in (NEW_CLASS, "007"):  # Add a class, and find one.
        expected[shown_id(page)] = name
        keys.type(name)
        keys.press("Enter")
    keys.press("Enter")
    keys.press("ArrowLeft")  # Think again.
    expected[shown_id(page)] = page.locator("#candidates b").nth(1).text_content()
    keys.press("ArrowDown")
    keys.press("Enter")
    sample = shown_id(page)
    page.reload()
    assert (shown_id(page), page.locator("#count").text_content()) == (sample, "13 of 16 labelled")
    expected[sample] = NEW_CLASS
    keys.type(NEW_CLASS.upper())  # It finds the class, and makes no second one.
    keys.press("Enter")
    saved(page, "third-labels.csv")
    run("cluster 2.zarr --labels third-labels.csv -o 3.zarr")
    assert given_labels("3.zarr") == expected
    assert set(distsparse.open_cube("3.zarr")["class"].values) == {*CLASSES, NEW_CLASS}

    sheets = "--labels first.csv --labels second.xlsx --labels third-labels.csv"
    run(f"cluster messages.csv {sheets} -o fresh.zarr")
    assert given_labels("fresh.zarr") == expected


@pytest.fixture
def points():
    """Three clear groups in points.zarr. Row 4 has a wrong label."""
    classes = np.arange(90) % 3
    points = np.random.default_rng(0).normal(size=(90, 5)) + 12 * np.eye(5)[classes]
    classes[4] = 0
    names = np.array(["ant", "bee", "cow"])[classes]
    np.savez("points.npz", X=points, y=np.where(np.arange(90) < 42, names, ""))
    run("cluster points.npz -o points.zarr")
    return points


def test_a_suspect_label_is_asked_about_until_it_is_confirmed(points):
    sheet = write_review("points.zarr", "sheet.csv", 5)
    assert sheet.iloc[0][["sample", "given", "proposed"]].tolist() == ["4", "ant", "bee"]
    assert (sheet.index[1:] >= 42).all()
    sheet[:1].assign(label="ant").to_csv("sheet.csv", index=False)
    run("cluster points.zarr --labels sheet.csv -o next.zarr")
    assert 4 not in write_review("next.zarr", "next.csv", 60).index


def test_bad_labels_get_one_message_and_nothing_is_lost(points, capsys):
    sheet = write_review("points.zarr", "sheet.csv", 3)
    run("review points.zarr -n 4 -o sheet.csv")  # Nobody has touched it yet.
    before = distsparse.open_cube("points.zarr").load()
    for change, message in [({"sample": ["4", "50", "900"]}, "'900'"), ({"label": "Ant"}, "'ant'")]:
        sheet.assign(label="bee").assign(**change).to_csv("sheet.csv", index=False)
        filled = Path("sheet.csv").read_bytes()
        capsys.readouterr()
        assert main(["cluster", "points.zarr", "--labels", "sheet.csv", "-o", "next.zarr"]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line
        for flags in ([], ["--overwrite"]):
            assert main(["review", "points.zarr", "-o", "sheet.csv", *flags]) == 2
            assert "holds 3 labels" in capsys.readouterr().err
        assert Path("sheet.csv").read_bytes() == filled
    assert not Path("next.zarr").exists()
    assert distsparse.open_cube("points.zarr").identical(before)


def test_the_examples_are_the_nearest_labelled_samples_of_each_class(points):
    inputs = Inputs(distsparse.open_cube("points.zarr"))
    placed, trusted = inputs.kept.points(np.arange(90)), np.delete(np.arange(42), 4)
    rows = np.array([50, 7, 4])
    candidates = Evidence(inputs).candidates(described(inputs.cube, rows), 3)
    for row, own in zip(rows, candidates, strict=True):
        nearest = trusted[np.argsort(np.linalg.norm(placed[trusted] - placed[row], axis=1))]
        nearest = nearest[nearest != row]
        for name, examples in own:
            assert examples == nearest[nearest % 3 == "abc".index(name[0])][:3].tolist()


def test_a_review_stands_without_its_input(points, open_page, capsys):
    Path("points.npz").unlink()
    run("review points.zarr -n 2 -o page.html")
    assert "can be named but not shown" in capsys.readouterr().err
    page = open_page("page.html")
    assert page.locator("#shown").text_content() == "4"
    page.keyboard.press("2")
    page.keyboard.press("Enter")
    assert "accepted 1 proposal and corrected 1" in page.locator("#end").inner_text()


def test_a_classifications_photos_on_a_phone(open_page):
    digits = load_digits()
    for row in np.flatnonzero(digits.target < 3)[:45]:
        folder = Path(f"train/{digits.target[row]}" if row < 100 else "new")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray((15 * digits.images[row]).astype("u1")).save(folder / f"{row}.png")
    cube = distsparse.classify("train", "new", "out.zarr", shifts=0)
    sheet = write_review(cube, "sheet.xlsx", 4)
    assert sheet.index.tolist() == np.argsort(cube["confidence"].values, kind="stable")[:4].tolist()
    assert [Path(path) for path in sheet["path"]] == [
        Path.cwd() / "new" / n for n in sheet["sample"]
    ]
    assert len(openpyxl.load_workbook("sheet.xlsx").active._images) == 4

    run("review out.zarr -n 4 -o page.html")
    page = open_page("page.html", viewport={"width": 340, "height": 640}, has_touch=True)
    assert page.locator("#candidates img").count() == 9
    assert page.evaluate("[...document.images].every(image => image.naturalWidth == 8)")
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    page.tap("#accept")
    page.tap("#other")
    page.locator("#options b", has_text="1").tap()
    page.tap("#skip")
    page.keyboard.press("2")  # The class 2, not the second candidate.
    saved(page, "page-labels.csv")
    run("cluster train new --labels page-labels.csv -o both.zarr")
    given = distsparse.open_cube("both.zarr")["given_label"].sel(sample=sheet["sample"].tolist())
    assert given.values.tolist() == [int(sheet["proposed"].iloc[0]), 1, -1, 2]
    shutil.rmtree("train")
    assert "path" not in write_review(cube, "sheet.xlsx", 4)


def test_a_cube_without_its_graph_lists_its_suggestions_and_then_the_least_certain():
    values = {
        "label": [0, 1, 0, 1, 0, 1],
        "given_label": [0, 1, -1, -1, -1, -1],
        "confidence": [0.1, 1, 0.9, 0.5, 0.7, 0.6],
        "suspicion": [0.3, 0, np.nan, np.nan, np.nan, np.nan],
    }
    cube = distsparse.open_cube(
        make_cube("out.zarr", "clustering", [0, 1], list("abcdec"), **values)
    )
    cube.attrs["suggestions"] = ["e"]
    assert worklist(cube, 3).index.tolist() == [4, 3, 5]
    # Once the unlabelled samples run out, labels with a little doubt are worth a look too.
    assert worklist(cube, 9).index.tolist() == [0, 4, 3, 5, 2]
    assert write_review(cube, "sheet.csv", 3)["row"].tolist() == [4, 3, 5]
