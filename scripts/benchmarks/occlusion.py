"""Occlusion and rejection on the Extended Yale B faces, on one core.

python scripts/benchmarks/occlusion.py
"""

import time

import numpy as np
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits
from workloads import data_set, draw_per_class, use_own_blas_kernel

from distsparse import SparseRepresentationClassifier, Status

HEIGHT, WIDTH = 96, 84


def corrupted(images, share, random):
    return np.where(
        random.random(images.shape) < share, random.uniform(0, 255, images.shape), images
    )


def blocked(images, share, random):
    """Each image with a square of an unrelated picture, a handwritten digit, at a random place."""
    images, side = images.copy(), round(np.sqrt(share * HEIGHT * WIDTH))
    digits, stretch = data_set("mnist")["x_test"], np.linspace(4, 23, side).round().astype(int)
    for image, digit in zip(images, random.choice(digits, len(images)), strict=True):
        top, left = random.integers(HEIGHT - side + 1), random.integers(WIDTH - side + 1)
        image[top : top + side, left : left + side] = digit[np.ix_(stretch, stretch)]
    return images


def unit_rows(images):
    rows = images.reshape(len(images), -1)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def plain_admm(atoms, queries, step=0.005, n_steps=300):
    """Textbook ADMM for basis pursuit over [atoms; identity], batched, in float32."""
    inverse = np.linalg.inv(np.eye(len(atoms), dtype=np.float32) + atoms @ atoms.T)
    sparse, dual = np.zeros((2, len(queries), sum(atoms.shape)), np.float32)
    for _ in range(n_steps):
        codes, errors = np.hsplit(sparse - dual, [len(atoms)])
        codes = (codes + (queries - errors) @ atoms.T) @ inverse
        moved = np.hstack([codes, queries - codes @ atoms]) + dual
        dual = np.clip(moved, -step, step)
        sparse = moved - dual
    return sparse[:, : len(atoms)]


def occlusion(faces):
    images = faces["images"].reshape(-1, HEIGHT, 2, WIDTH, 2).mean(axis=(2, 4))
    frontal = np.cos(np.radians(faces["azimuth"])) * np.cos(np.radians(faces["elevation"]))
    angles, random = np.degrees(np.arccos(frontal)).round(), np.random.default_rng(0)
    train = angles <= 25
    test = random.choice(np.flatnonzero(~train & (angles <= 50)), 150, replace=False)
    model = SparseRepresentationClassifier(occlusion=True, n_jobs=1)
    for spoil, share in [(corrupted, 0.5), (corrupted, 0.7), (blocked, 0.3), (blocked, 0.4)]:
        queries = spoil(images[test], share, random)
        start = time.perf_counter()
        found = model.fit(images[train], faces["labels"][train]).explain(queries)
        seconds = time.perf_counter() - start
        accuracy = np.mean(model.classes_[found.class_index] == faces["labels"][test])
        print(
            f"{share:.0%} {spoil.__name__}: {accuracy:.1%} right, {seconds / 0.15:.1f} ms a query"
        )
        if share == 0.7:
            atoms, targets, start = (
                unit_rows(images[train]),
                unit_rows(queries),
                time.perf_counter(),
            )
            plain = plain_admm(atoms, targets)
            ratio = (time.perf_counter() - start) / seconds
            ours, theirs = (
                (np.abs(coef).sum() + np.abs(targets - coef @ atoms).sum()) / len(targets)
                for coef in (found.codes.coef.toarray(), plain)
            )
            print(f"  {ratio:.1f}× plain ADMM, at an objective of {ours:.3f} against {theirs:.3f}")


def rejection(faces, rate=0.1):
    images, labels = faces["images"], faces["labels"]
    for seed in range(5):
        known = np.isin(labels, np.random.default_rng(seed).permutation(38)[:19])
        train = np.isin(np.arange(len(labels)), draw_per_class(labels, 16, seed)) & known
        model = SparseRepresentationClassifier(reject=rate).fit(images[train], labels[train])
        found, known = model.explain(images[~train]), known[~train]
        rejected = found.status == Status.REJECTED
        area = roc_auc_score(known, found.concentration)
        shares = (
            f"{rejected[known].mean():.1%} of known faces, {rejected[~known].mean():.1%} of others"
        )
        print(f"ROC area {area:.4f}; a rate of {rate:.0%} rejected {shares}")


if __name__ == "__main__":
    use_own_blas_kernel()
    with threadpool_limits(1):
        SparseRepresentationClassifier(occlusion=True).fit(np.eye(2), [0, 1]).predict(np.eye(2))
        occlusion(data_set("yaleb"))
    rejection(data_set("yaleb"))
