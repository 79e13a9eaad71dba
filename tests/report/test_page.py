import base64
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import distsparse
from distsparse.cli.app import main
from distsparse.report import tallies
from distsparse.report.review.writing import write_review
from tests.browser import browser  # noqa: F401
from tests.stores.made_cubes import make_cube

DIGITS = load_digits()
NAMES = ["<script>alert(1)", "=SUM(A1)", r"$\x$ 日本"]


@pytest.fixture
def show(browser, tmp_path):  # noqa: F811
    """Write a cube's report and open it offline, failing on any request, dialog or error."""

    def show(cube):
        path = tmp_path / "report.html"
        assert main(["report", str(cube), "-o", str(path)]) == 0
        page, events = browser.new_context(offline=True).new_page(), []
        page.on("request", lambda r: r.url.startswith("data:") or events.append(r.url))
        for event in ("dialog", "pageerror", "console"):
            page.on(event, lambda happening: events.append(happening))
        page.goto(path.as_uri())
        assert events == [path.as_uri()]
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    return show


def panels(page):
    return page.evaluate("[...document.querySelectorAll('section')].map(section => section.id)")


def plotted_text(page, panel):
    url = page.locator(f"#{panel} img").first.get_attribute("src")
    return list(ElementTree.fromstring(base64.b64decode(url.partition(",")[2])).itertext())


@pytest.fixture
def photos(tmp_path):
    for row in np.flatnonzero(DIGITS.target < 3)[:45]:
        folder = tmp_path / ("train" if row < 100 else "test") / NAMES[DIGITS.target[row]]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray((15 * DIGITS.images[row]).astype("u1")).save(folder / f"{row}.png")
    return tmp_path / "train", tmp_path / "test"


def test_a_classification_of_images_and_the_same_once_they_are_gone(photos, show, tmp_path):
    distsparse.classify(*photos, tmp_path / "out.zarr", shifts=0)
    page = show(tmp_path / "out.zarr")
    everything = ["outlook", "classes", "errors", "explanations", "confidence", "reliability"]
    everything += ["least-certain", "job"]
    assert panels(page) == everything
    assert set(NAMES) <= set(page.locator("#least-certain td").all_inner_texts())
    assert set(NAMES) <= set(plotted_text(page, "classes"))
    shutil.rmtree(photos[0])
    assert panels(show(tmp_path / "out.zarr")) == [p for p in everything if p != "explanations"]


@pytest.mark.parametrize("saved", [False, True])
def test_a_query_is_shown_beside_the_training_image_that_it_copies(tmp_path, saved):
    # An unlabelled first row shifts the model's samples against the file's rows.
    labels = ["", *map(str, DIGITS.target[1:40])]
    np.savez(train := tmp_path / "train.npz", images=DIGITS.images[:40], labels=labels)
    np.savez(tmp_path / "test.npz", images=DIGITS.images[[17, 5]])
    if saved:
        assert main(["fit", str(train), "-o", str(tmp_path / "model.zarr"), "--shifts=0"]) == 0
        train = tmp_path / "model.zarr"
    options = {} if saved else {"shifts": 0}
    cube = distsparse.classify(train, tmp_path / "test.npz", tmp_path / "out.zarr", **options)
    query, strongest, *_ = distsparse.plot_explanations(cube, [1]).axes[0].images
    for picture in (query, strongest):
        np.testing.assert_allclose(picture.get_array()[..., 0], DIGITS.images[5] / 16)
    np.savez(tmp_path / "test.npz", images=DIGITS.images[:3])
    with pytest.raises(distsparse.InputError, match="has changed"):
        distsparse.plot_explanations(cube)


def test_the_plots_count_as_scikit_learn_does(tmp_path, monkeypatch):
    from sklearn.metrics import confusion_matrix

    monkeypatch.setattr(tallies, "_SLAB", 70)
    random = np.random.default_rng(0)
    (answers, truth), confidence = random.choice([2, 10, 30], (2, 200)), random.random(200)
    cube = make_cube(
        tmp_path / "out.zarr",
        "classification",
        [2, 10, 30],
        np.arange(200),
        chunk=100,
        label=answers,
        true_label=np.where(np.arange(200) < 190, truth, [-1, 99] * 100),
        confidence=confidence,
    )
    expected = confusion_matrix(truth[:190], answers[:190])
    cells = [int(text.get_text()) for text in distsparse.plot_confusion(cube).axes[0].texts]
    assert cells == expected.ravel().tolist()
    errors = [bar.get_width() for bar in distsparse.plot_class_errors(cube).axes[0].patches]
    np.testing.assert_allclose(errors, 100 - 100 * expected.diagonal() / expected.sum(axis=1))
    counts = [bar.get_width() for bar in distsparse.plot_class_counts(cube).axes[0].patches]
    assert counts == np.unique(answers, return_counts=True)[1].tolist()
    assert sum(bar.get_height() for bar in distsparse.plot_confidence(cube).axes[0].patches) == 200
    assert (
        tallies.as_tally(cube).least_certain.index.tolist() == np.argsort(confidence)[:25].tolist()
    )


def test_the_page_of_a_million_samples_stays_under_5_mb(tmp_path, show):
    random = np.random.default_rng(0)
    answers, truth = random.integers(0, 300, (2, 10**6))
    values = {"label": answers, "true_label": truth, "confidence": random.random(10**6)}
    cube = make_cube(
        tmp_path / "out.zarr", "classification", range(300), np.arange(10**6), 10**5, **values
    )
    assert "1,000,000" in show(cube).locator(".facts").inner_text()
    assert (tmp_path / "report.html").stat().st_size < 5e6


def test_bad_outputs_are_refused(tmp_path, capsys):
    cube = str(make_cube(tmp_path / "out.zarr", "clustering", [0, 1], [5], label=[1]))
    (tmp_path / "mine.html").write_text("<p>Mine")
    assert main(["report", cube, "-o", str(tmp_path / "mine.html")]) == 2
    assert main(["report", cube, "-o", str(tmp_path / "figure.pdf")]) == 2
    assert re.search(r"--overwrite.*must end in \.html", capsys.readouterr().err, re.DOTALL)
    assert (tmp_path / "mine.html").read_text() == "<p>Mine"


def test_an_occlusion_shows_in_the_error_image(tmp_path):
    random = np.random.default_rng(0)
    faces = random.random((2, 3, 12, 12))
    images = np.einsum("nb,cbyx->cnyx", random.random((6, 3)), faces).reshape(12, 12, 12)
    covered = images[:1].copy()
    covered[0, :3, :3] += 2
    np.savez(tmp_path / "train.npz", images=images[1:], labels=[0] * 5 + [1] * 6)
    np.savez(tmp_path / "test.npz", images=covered)
    cube = tmp_path / "out.zarr"
    distsparse.classify(tmp_path / "train.npz", tmp_path / "test.npz", cube, occlusion=True)
    error = distsparse.plot_explanations(cube).axes[0].images[1].get_array()[..., 0]
    np.testing.assert_array_equal(error > error.max() / 2, (covered != images[:1])[0])


def test_a_clustering_has_a_map_and_lists_a_flipped_label(tmp_path, show):
    classes = np.arange(90) % 3
    points = np.random.default_rng(0).normal(size=(90, 5)) + 12 * np.eye(5)[classes]
    classes[4] = 0
    labels = np.where(np.arange(90) < 42, np.array(NAMES)[classes], "")
    np.savez(tmp_path / "data.npz", X=points, y=labels)
    cube = distsparse.cluster(tmp_path / "data.npz", tmp_path / "out.zarr")
    page = show(tmp_path / "out.zarr")
    assert page.locator("#suspects td").all_inner_texts()[:3:2] == ["4", NAMES[0]]
    assert set(NAMES) <= set(plotted_text(page, "embedding"))
    (case,) = page.locator("#suspects .case").all()
    assert case.locator("b").all_inner_texts() == ["4", NAMES[0], NAMES[1]]
    assert case.locator("dd").first.inner_text() == f"{points[4, 0]:.5g}"
    suggested = page.locator("#suggestions td:first-child").all_inner_texts()
    assert suggested == write_review(cube, tmp_path / "s.csv", 11)["sample"].tolist()[1:]
    places = distsparse.plot_embedding(cube).axes[0].collections[0].get_offsets()
    nearest = distsparse.nearest_neighbors(np.asarray(places), 1)[0][:, 0]
    np.testing.assert_array_equal(nearest % 3, np.arange(90) % 3)
    (tmp_path / "data.npz").unlink()
    assert panels(show(tmp_path / "out.zarr")) == [
        "outlook",
        "classes",
        "embedding",
        "suggestions",
        "suspects",
        "confidence",
        "least-certain",
        "job",
    ]


def test_the_names_of_77_classes_are_all_there_and_do_not_overlap(tmp_path):
    from matplotlib.text import Text

    from distsparse.report.embedding import _name_classes
    from distsparse.report.style import new_figure

    random = np.random.default_rng(0)
    names = np.array([f"a_long_name_that_many_classes_share_{number}" for number in range(77)])
    truth = np.arange(770) % 77
    answers = np.where(random.random(770) < 0.8, truth, random.integers(0, 77, 770))
    values = {"label": names[answers], "true_label": names[truth]}
    cube = make_cube(tmp_path / "out.zarr", "classification", names, range(770), 770, **values)
    axes = new_figure(9).add_subplot(xticks=[], yticks=[])
    points = random.normal(size=(77, 2))[truth] + random.normal(0, 0.05, (770, 2))
    axes.scatter(*points.T)
    _name_classes(axes.figure, points, names[truth], dict.fromkeys(names, "red"))
    for figure in (distsparse.plot_class_errors(cube), axes.figure):
        figure.draw_without_rendering()
        shown = [t for t in figure.findobj(Text) if t.get_visible() and "a_long" in t.get_text()]
        assert len({text.get_text() for text in shown}) == 77
        boxes = [Text.get_window_extent(text) for text in shown]
        assert max(box.count_overlaps(boxes) for box in boxes) == 1
