"""The step that makes numbers of a table's cells."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from distsparse.features.chain import Chain, FitData
from distsparse.features.steps.evening import even_columns
from distsparse.features.steps.table import Table
from distsparse.samples import cells


def block(kinds, *columns):
    return cells.from_text(kinds, np.array([list(map(str, c)) for c in columns], object).T)


def test_numbers_alone_keep_their_units_and_are_filled_with_the_median():
    table = block(["number"] * 2, [1, 2, 900, ""], [5, "", 7, 6])
    assert_array_equal(
        Table().fit(FitData(table)).transform(table), [[1, 5], [2, 6], [900, 7], [2, 6]]
    )


def test_rare_categories_are_merged_and_new_ones_join_them():
    step = Table().fit(FitData(block(["category"], ["a"] * 50 + ["b"] * 30 + [*range(20)])))
    found = step.transform(block(["category"], ["a", "b", "7", "new", ""]))
    assert_allclose(found, [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1], [0, 0, 0]])


def test_only_a_gap_that_goes_with_the_labels_gets_a_marker():
    random, classes = np.random.default_rng(0), np.arange(200) % 2
    gaps = [random.random(200) < 0.2, random.random(200) < 0.5 * classes]
    table = block(
        ["number"] * 2, *(np.where(gap, "", random.random(200).astype(str)) for gap in gaps)
    )
    assert_array_equal(Table().fit(FitData(table, classes)).transform(table)[:, 2:].T, gaps[1:])


def test_a_later_date_counts_as_the_last_and_keeps_its_weekday():
    days = np.datetime64("2024-01-01") + np.arange(140)
    step = Table().fit(FitData(block(["date"], days), np.is_busday(days).astype(int)))
    last, later = step.transform(block(["date"], days[-1] + np.array([0, 700])))
    assert len(last) > 1
    assert_allclose(later, last, atol=1e-6)


def test_evening_leaves_a_text_as_much_weight_as_the_other_columns():
    random = np.random.default_rng(0)
    texts = [" ".join(map(str, words)) for words in random.integers(500, size=(200, 6))]
    data = FitData(block(["number", "number", "text"], *random.normal(size=(2, 200)), texts))
    conversion = Chain((Table(),)).fit(data)
    numbers = conversion.apply(data.samples)
    variances = even_columns(FitData(numbers), conversion).apply(numbers).var(axis=0)
    assert len(variances) > 100
    assert_allclose([*variances[:2], variances[2:].sum()], [1, 1, 2], rtol=0.25)


def test_few_texts_have_the_angles_of_an_exact_decomposition():
    texts = ["my card is late", "where is my card", "a refund please", "refund my late fee"]
    words = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), sublinear_tf=True)
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    exact = np.hstack([each.fit_transform(texts).toarray() for each in (words, runs)])
    table = block(["text"], texts)
    points = (step := Table().fit(FitData(table))).transform(table)
    left, strengths, _ = np.linalg.svd(exact, full_matrices=False)
    expected = normalize(left * strengths**1.3)
    assert_allclose(points @ points.T, expected @ expected.T, atol=1e-4)
    assert not step.transform(block(["text"], [""])).any()
