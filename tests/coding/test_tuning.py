import numpy as np
import pytest
from scipy import ndimage
from sklearn import datasets

from distsparse import SparseRepresentationClassifier, Status
from distsparse.coding.tuning import clearly_helps, is_hopeless


def blobs(n_features=12, seed=0):
    return datasets.make_blobs(240, n_features, centers=6, cluster_std=3, random_state=seed)


def test_easy_data_keeps_the_plain_default():
    choices = SparseRepresentationClassifier().fit(*blobs()).choices_
    assert (choices["penalty"], choices["whiten"], choices["standardize"]) == (0.05, False, False)


def test_a_loud_column_is_standardised():
    X, y = blobs()
    X[:, 0] = np.random.default_rng(0).normal(0, 1e4, len(X))
    assert SparseRepresentationClassifier().fit(X, y).choices_["standardize"]


def test_loud_nuisance_directions_are_whitened_unless_forbidden():
    (X, y), random = blobs(30), np.random.default_rng(0)
    X += 100 * random.normal(size=(len(X), 6)) @ random.normal(size=(6, 30))
    assert SparseRepresentationClassifier().fit(X, y).choices_["whiten"]
    forbidden = SparseRepresentationClassifier(whiten=False, penalty=0.11).fit(X, y)
    assert not {"whiten", "penalty"} & set(forbidden.choices_)
    assert not forbidden.training_.settings["whiten"]
    assert forbidden.atoms_.penalty == 0.11


def test_images_under_changing_tone_curves_are_equalised():
    random, labels = np.random.default_rng(0), np.arange(160) % 40
    faces = random.random((40, 6, 6))[labels] + 0.2 * random.random((160, 6, 6))
    images = faces ** random.uniform(0.05, 6, (160, 1, 1)) * random.uniform(0.1, 9, (160, 1, 1))
    assert SparseRepresentationClassifier().fit(images, labels).choices_["equalize"]


def test_handwriting_is_deskewed(data_folder):
    mnist = np.load(data_folder / "mnist.npz")
    model = SparseRepresentationClassifier().fit(mnist["x_train"][:1000], mnist["y_train"][:1000])
    assert model.choices_["deskew"]


def test_hundreds_of_classes_and_single_samples():
    random, labels = np.random.default_rng(0), np.append(np.arange(3000) % 500, [500, 501])
    X = random.normal(size=(502, 20))[labels] + 0.1 * random.normal(size=(3002, 20))
    assert SparseRepresentationClassifier().fit(X, labels).score(X[-50:] + 0.05, labels[-50:]) == 1


@pytest.mark.parametrize("n_components", [None, 25])
def test_rejection_keeps_its_rate_and_catches_strangers(n_components):
    X, y = datasets.load_digits(return_X_y=True)
    train = (np.random.default_rng(0).random(len(y)) < 0.5) & (y < 6)
    model = SparseRepresentationClassifier(n_components=n_components, reject=0.2).fit(
        X[train], y[train]
    )
    rejected = model.explain(X).status == Status.REJECTED
    assert rejected[~train & (y < 6)].mean() == pytest.approx(0.2, abs=0.05)
    assert rejected[y >= 6].mean() > 0.7
    assert ((model.predict(X) == model.rejected_label_) == rejected).all()


@pytest.mark.parametrize(("jitter", "radius"), [(0, 1), (4, 3)])
def test_large_images_get_wider_shifts_only_if_they_are_not_aligned(jitter, radius):
    random, labels = np.random.default_rng(0), np.arange(120) % 30
    patterns = ndimage.gaussian_filter(random.normal(size=(30, 84, 84)), (0, 3, 3), mode="wrap")
    moves = random.integers(-jitter, jitter + 1, (len(labels), 2))
    images = np.array(
        [np.roll(patterns[c], move, (0, 1)) for c, move in zip(labels, moves, strict=True)]
    )
    images += random.normal(0, 0.05, images.shape)
    model = SparseRepresentationClassifier().fit(images[:60], labels[:60])
    assert model.choices_["shifts"] == radius
    assert model.score(images[60:], labels[60:]) > 0.95


@pytest.mark.parametrize(("effect", "least", "most"), [(-2, 0.9, 1), (0, 0.6, 1), (4, 0, 0.02)])
def test_a_trial_is_given_up_early_unless_it_would_win(effect, least, most):
    """`effect` is the true gain of all 600 probes, in standard errors."""
    trials = 0.2 * np.random.default_rng(0).normal(effect / 600**0.5, 1, (300, 600))
    lost = np.array([any(is_hopeless(each[:n], 600) for n in (150, 300, 450)) for each in trials])
    assert least <= lost.mean() <= most
    assert np.mean(lost & [clearly_helps(each) for each in trials]) < 0.02
