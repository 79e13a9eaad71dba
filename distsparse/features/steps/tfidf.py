"""Free text as numbers, with no pretrained model: latent semantic analysis."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse

from distsparse.features.chain import FitData, Step
from distsparse.samples.types import Block

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import CountVectorizer

_COMPONENTS = 300
_EMPHASIS = 0.3  # Topics that many texts share count for more, by this power of their strength.
_MOST_TERMS = {"word": 8_000, "char_wb": 16_000}
_ROWS, _CHARACTERS = 10_000, 2_000_000  # It is fitted to so much of the text.


@dataclass(frozen=True, eq=False)
class Tfidf(Step):
    """The TF-IDF of words, their pairs and runs of 2 to 5 characters, on its leading axes.

    A table hands it one column of strings. Words and characters weigh the same, and the rows come
    out with unit length.
    """

    name, converts = "tfidf", True
    words: np.ndarray = field(default_factory=lambda: np.zeros(0, str))
    runs: np.ndarray = field(default_factory=lambda: np.zeros(0, str))
    rarity: np.ndarray = field(default_factory=lambda: np.zeros(0))  # Of the words, then the runs.
    axes: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # (terms, components)

    def fit(self, data: FitData) -> Self:
        from sklearn.utils.extmath import randomized_svd

        texts = _some_texts(data)
        terms, counts = zip(*(_common_terms(texts, unit) for unit in _MOST_TERMS), strict=True)
        n_texts_with = np.concatenate([(part > 0).sum(axis=0) for part in counts])
        rarity = (1 + np.log((1 + len(texts)) / (1 + n_texts_with))).astype(np.float32)
        fitted = replace(self, words=terms[0], runs=terms[1], rarity=rarity)
        weighted = fitted._weighted(*counts)
        size = min(_COMPONENTS, *weighted.shape)
        _, strengths, axes = randomized_svd(weighted, size, n_iter=3, random_state=data.seed)
        is_used = strengths > 1e-3 * strengths[0]
        axes = axes[is_used].T * (strengths[is_used] / (strengths[0] or 1)) ** _EMPHASIS
        # Turned at random, the columns are alike, so evening them cannot blow up the weak axes.
        turn = np.linalg.qr(np.random.default_rng(data.seed).normal(size=(axes.shape[1],) * 2))[0]
        return replace(fitted, axes=(axes @ turn).astype(np.float32))

    def transform(self, block: Block) -> np.ndarray:
        if not block.shape[0]:
            return np.zeros((0, self.axes.shape[1]), np.float32)
        counts = (sparse.csr_array(counter.transform(block[:, 0])) for counter in self._counters)
        points = self._weighted(*counts) @ self.axes
        return points / np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-6)

    @cached_property
    def _counters(self) -> list[CountVectorizer]:
        return [_counter("word", self.words.tolist()), _counter("char_wb", self.runs.tolist())]

    def _weighted(self, *counts: sparse.csr_array) -> sparse.csr_array:
        from sklearn.preprocessing import normalize

        parts = []
        for part, rarity in zip(counts, np.split(self.rarity, [len(self.words)]), strict=True):
            values = (1 + np.log(part.data)) * rarity[part.indices]
            parts.append(
                normalize(sparse.csr_array((values, part.indices, part.indptr), part.shape))
            )
        return sparse.hstack(parts, "csr")


def _counter(unit: str, vocabulary: list[str] | None = None) -> CountVectorizer:
    from sklearn.feature_extraction.text import CountVectorizer

    words = {"token_pattern": r"\w{1,40}", "ngram_range": (1, 2)}
    words = words if unit == "word" else {"ngram_range": (2, 5)}
    return CountVectorizer(
        analyzer=unit, preprocessor=str.casefold, vocabulary=vocabulary, dtype=np.float32, **words
    )


def _some_texts(data: FitData) -> list[str]:
    """Distinct texts, drawn in a way that their order does not change."""
    distinct = sorted({text.casefold() for text in data.whole()[:, 0]})
    drawn = [distinct[row] for row in np.random.default_rng(data.seed).permutation(len(distinct))]
    n_within = int(np.searchsorted(np.cumsum(list(map(len, drawn))), _CHARACTERS))
    return drawn[: min(max(n_within, _COMPONENTS), _ROWS)]


def _common_terms(texts: list[str], unit: str) -> tuple[np.ndarray, sparse.csr_array]:
    """The terms that most texts have, and how often each text has them."""
    counter = _counter(unit)
    # The added word sees to it that texts without any still have a vocabulary.
    counts = sparse.csr_array(counter.fit_transform([*texts, "a"]))[:-1]
    kept = np.sort(np.argsort(-(counts > 0).sum(axis=0), kind="stable")[: _MOST_TERMS[unit]])
    return counter.get_feature_names_out()[kept].astype(str), counts[:, kept]
