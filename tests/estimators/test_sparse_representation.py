import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from distsparse import InputError, SparseRepresentationClassifier, Status, make_classifier
from tests.coding import oracles


@pytest.fixture(scope="module")
def digits():
    """Training images, their labels, queries and theirs."""
    found = datasets.load_digits()
    return found.images[:300], found.target[:300], found.images[300:400], found.target[300:400]


def flat(images):
    return images.reshape(len(images), -1)


@parametrize_with_checks([SparseRepresentationClassifier()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def convolve(beta, sample):
    """Definition 2 of the paper, term by term, along the axes of `beta`."""
    result = np.zeros(sample.shape)
    for place in np.ndindex(beta.shape):
        for shift in np.ndindex(beta.shape):
            result[place] += beta[shift] * sample[tuple(np.subtract(place, shift) % beta.shape)]
    return result


@pytest.mark.parametrize(
    ("method", "shape", "channels", "allowed"),
    [
        ("tsrc", (3, 4), (), lambda shift: True),
        ("tsrc-2d", (4, 5), (), lambda shift: shift[0] in (0, 1, 3) and shift[1] in (0, 1, 4)),
        ("tsrc-1d", (3, 4), (), lambda shift: shift[0] == 0 and shift[1] in (0, 1, 3)),
        ("tsrc-2d", (2, 2), (3,), lambda shift: True),
        ("tsrc", (7,), (), lambda shift: True),
        ("tsrc", (2, 3, 2), (), lambda shift: True),
    ],
)
def test_tsrc_solves_equation_11(method, shape, channels, allowed):
    random = np.random.default_rng(0)
    samples, query = random.random((8, *shape, *channels)), random.random((1, *shape, *channels))
    labels = np.arange(8) % 2
    shifts = [shift for shift in np.ndindex(shape) if allowed(shift)]
    units = np.eye(np.prod(shape)).reshape(*shape, *shape)
    columns = np.array([convolve(units[s], sample).ravel() for sample in samples for s in shifts])
    groups, identity = np.tile(np.arange(len(shifts)), 8), np.eye(len(shifts))[0]
    best = oracles.least_norm(columns, query.ravel(), groups, identity)

    model = make_classifier(method, normalize=None, image_shape=shape).fit(samples, labels)
    found = model.explain(query)
    beta = model.coefficient_tensors(found.codes, 0)
    parts = np.array([convolve(*pair) for pair in zip(beta, samples, strict=True)])
    assert model.n_atoms_ == len(columns)
    assert np.abs(beta).sum() == pytest.approx(np.abs(best).sum(), rel=1e-6)
    assert_allclose(parts.sum(axis=0), query[0], atol=1e-8)
    assert_allclose(beta.sum(axis=0), units[shifts[0]], atol=1e-8)
    residuals = [np.linalg.norm(query[0] - parts[labels == c].sum(axis=0)) for c in (0, 1)]
    assert_allclose(found.residual[0], residuals)


@pytest.mark.parametrize(("method", "sums"), [("src", None), ("yang", [1])])
def test_src_and_yang_code_unit_principal_components(digits, method, sums):
    train, labels, queries, _ = digits
    centred = flat(train) - flat(train).mean(axis=0)
    axes = np.linalg.svd(centred, full_matrices=False)[2][:20].T
    atoms, target = centred @ axes, (queries[0].ravel() - flat(train).mean(axis=0)) @ axes
    atoms, target = atoms / np.linalg.norm(atoms, axis=1)[:, None], target / np.linalg.norm(target)
    code = make_classifier(method, n_components=20).fit(train, labels).encode(queries[:1]).coef
    assert_allclose(
        code.toarray()[0], oracles.least_norm(atoms, target, np.zeros(300), sums), atol=1e-7
    )


@pytest.mark.parametrize(
    ("data", "limit"),
    [
        (datasets.make_moons(1000, noise=0.15, random_state=0), 3),
        (datasets.load_iris(return_X_y=True), 6),
    ],
)
def test_the_default_suits_low_dimensional_tables(data, limit):
    assert 100 - 100 * cross_val_score(SparseRepresentationClassifier(), *data).mean() <= limit


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_the_default_keeps_up_with_an_svm_on_tables_of_mixed_units(load):
    data = load(return_X_y=True)
    svm = cross_val_score(make_pipeline(StandardScaler(), SVC()), *data).mean()
    assert cross_val_score(SparseRepresentationClassifier(), *data).mean() >= svm - 0.015


def test_pipeline_and_grid_search():
    pipeline = make_pipeline(StandardScaler(), SparseRepresentationClassifier())
    search = GridSearchCV(pipeline, {"sparserepresentationclassifier__penalty": [0.02, 0.1]}, cv=3)
    assert search.fit(*datasets.load_wine(return_X_y=True)).best_score_ > 0.93


@pytest.mark.parametrize("as_images", [True, False])
@pytest.mark.parametrize(("scale", "offset"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
def test_units_do_not_change_the_labels(digits, scale, offset, as_images):
    train, labels, queries, _ = digits
    train, queries = (train, queries) if as_images else (flat(train), flat(queries))
    plain = SparseRepresentationClassifier().fit(train, labels)
    moved = SparseRepresentationClassifier().fit(train * scale + offset, labels)
    assert moved.choices_ == plain.choices_
    assert_array_equal(moved.predict(queries * scale + offset), plain.predict(queries))


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(bool),
        np.asfortranarray,
        read_only,
        sparse.csr_matrix,
        sparse.coo_array,
        pd.DataFrame,
        lambda X: da.from_array(X, chunks=(77, 10)),
    ],
)
def test_every_form_of_input_gives_the_same_result(digits, form):
    train, labels, queries, _ = digits
    train, queries = (flat(train) > 8).astype(float), (flat(queries) > 8).astype(float)
    before = train.copy()
    model = SparseRepresentationClassifier(image_shape=(8, 8), n_components=20)
    expected = model.fit(train, labels).explain(queries)
    found = model.fit(form(train), labels).explain(form(queries))
    assert_array_equal(found.class_index, expected.class_index)
    assert_allclose(found.residual, expected.residual, atol=1e-4)
    assert_array_equal(train, before)


@pytest.mark.parametrize("method", ["auto", "src", "yang", "tsrc-2d"])
@pytest.mark.parametrize("size", [2, 3, 40])
def test_degenerate_samples_give_finite_results(digits, method, size):
    train, labels = digits[0][:size].copy(), digits[1][:size]
    train[0], train[2:3], train[:, 3, 3] = 0, 7, 1
    queries = np.array([np.zeros((8, 8)), np.full((8, 8), 7), train.mean(axis=0), digits[2][0]])
    found = make_classifier(method, n_components=50).fit(train, labels).explain(queries)
    assert np.isfinite(found.residual).all()
    assert np.isfinite(found.confidence).all()
    assert Status.NOT_CONVERGED not in found.status


def test_identical_training_samples_give_a_finite_result():
    found = (
        SparseRepresentationClassifier()
        .fit(np.ones((30, 200)), np.arange(30) % 2)
        .explain(np.eye(2, 200))
    )
    assert np.isfinite(found.residual).all()


def test_a_query_that_no_atom_explains_is_undecidable():
    model = make_classifier("src", normalize=None).fit(np.eye(2, 3), ["a", "b"])
    found = model.explain([[0, 0, 1], [0, 1, 0]])
    assert found.status.tolist() == [Status.UNDECIDABLE, Status.DONE]
    assert found.class_index.tolist() == [-1, 1]


@pytest.mark.parametrize("names", [["z", "a", "m"], [90, -1, 7], [1.0, -1.0, 0.0]])
def test_the_users_own_labels_come_back(names):
    X, y = datasets.load_iris(return_X_y=True)
    labels = np.array(names)[y]
    assert_array_equal(SparseRepresentationClassifier().fit(X, labels).predict(X[::50]), names)


def test_columns_are_matched_by_name():
    X, y = datasets.load_wine(return_X_y=True, as_frame=True)
    model = SparseRepresentationClassifier().fit(X, y)
    assert_array_equal(model.predict(X[X.columns[::-1]]), model.predict(X))


def test_category_columns_and_dask_arrays_of_unknown_length():
    X, y = datasets.load_iris(return_X_y=True, as_frame=True)
    X["grade"], y = (
        pd.Categorical(np.arange(150) % 3),
        y.map(dict(enumerate("abc"))).astype("category"),
    )
    assert make_classifier("nn").fit(X, y).score(X, y) == 1
    lazy = da.from_array(X.to_numpy(float), chunks=40)
    model = make_classifier("nn").fit(lazy, y)
    assert_array_equal(model.predict(lazy[lazy[:, 0] > 0]), y)


def test_shifts_find_displaced_signals():
    random = np.random.default_rng(0)
    shapes = random.normal(size=(4, 32))
    queries = [np.roll(shape, 5 + 3 * label) for label, shape in enumerate(shapes)]
    model = SparseRepresentationClassifier(shifts="all", image_shape=32).fit(shapes, range(4))
    assert model.predict(queries).tolist() == [0, 1, 2, 3]


def test_a_pickle_leaves_the_atoms_behind(digits):
    train, labels, queries, _ = digits
    model = SparseRepresentationClassifier(shifts="all", companions=None).fit(train, labels)
    expected, pickled = model.predict(queries[:5]), pickle.dumps(model)
    assert len(pickled) < 2 * train.nbytes
    assert_array_equal(pickle.loads(pickled).predict(queries[:5]), expected)


@pytest.mark.parametrize(
    ("method", "params", "message"),
    [
        ("tsrc-2d", {}, "flat rows"),
        ("auto", {"image_shape": (5, 5)}, "does not fit"),
        ("auto", {"image_shape": (8, 8), "shifts": (1, 1, 1)}, "3 radii"),
        ("auto", {"shifts": -1}, "`shifts` must be a whole number of at least 0"),
        ("auto", {"penalty": -1}, "penalty"),
        ("auto", {"deskew": True}, "`deskew` needs images"),
        ("auto", {"occlusion": True, "n_components": 5}, "takes no `n_components`"),
        ("auto", {"kappa": 2}, "does not take kappa"),
        ("svm", {}, "no method 'svm'"),
    ],
)
def test_bad_parameters_are_refused(digits, method, params, message):
    with pytest.raises(InputError, match=message):
        make_classifier(method, **params).fit(flat(digits[0]), digits[1])


def test_bad_data_is_refused(digits):
    train, labels = digits[0].copy(), digits[1]
    model = SparseRepresentationClassifier()
    with pytest.raises(InputError, match="only one class"):
        model.fit(train, np.zeros(300))
    with pytest.raises(InputError, match=r"shape \(4, 16\)"):
        model.fit(train, labels).predict(train.reshape(-1, 4, 16))
    train[7, 0, 3], train[9, 1, 0] = np.nan, np.inf
    with pytest.raises(InputError, match="row 7, column 3; row 9, column 8"):
        model.fit(train, labels)


def test_the_papers_methods_fall_in_its_order(data_folder):
    mnist = np.load(data_folder / "mnist.npz")
    train = mnist["x_train"][:1000], mnist["y_train"][:1000]
    test = mnist["x_test"][:1000], mnist["y_test"][:1000]
    methods = ("yang", "tsrc-1d", "tsrc-2d", "auto")
    scores = [make_classifier(m, n_components=100).fit(*train).score(*test) for m in methods]
    assert scores == sorted(scores)


@pytest.mark.filterwarnings("error")
def test_one_sample_of_each_class_is_enough():
    samples = np.random.default_rng(0).normal(size=(40, 60))
    assert SparseRepresentationClassifier().fit(samples, range(40)).score(samples, range(40)) == 1


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("method", ["src", "yang"])
def test_an_equality_is_calibrated_though_no_sample_is_a_mix_of_the_others(method):
    X, y = datasets.load_digits(return_X_y=True)
    answers = make_classifier(method).fit(X[:40], y[:40]).explain(X[40:500])
    assert answers.confidence.mean() == pytest.approx(
        np.mean(answers.class_index == y[40:500]), abs=0.15
    )
