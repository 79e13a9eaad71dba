"""Scenes through both jobs: `python rasters.py pines|fields [DRAWS]`, `classify|cluster [SIDE]`.

DISTSPARSE_DATA names the folder with indian_pines.npz. Accuracies are percentages of the pixels
that have a true class and were given no label.
"""

import logging
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import rasterio
from graph_data import archive
from processes import Cluster
from scipy import ndimage
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import distsparse


def some_of_each_class(truth, size_of, random):
    labels = np.zeros_like(truth)
    for name in np.unique(truth[truth > 0]):
        members = np.flatnonzero(truth == name)
        labels.flat[random.choice(members, size_of(len(members)), replace=False)] = name
    return labels


def half_of_the_fields(truth, random):
    """Labels for half of each class's fields, and the truth for the other half."""
    labels = np.zeros_like(truth)
    for name in np.unique(truth[truth > 0]):
        fields, count = ndimage.label(truth == name, np.ones((3, 3)))
        labels[np.isin(fields, 1 + random.permutation(count)[: (count + 1) // 2])] = name
    return labels


def svm_on_window_means(scene, labels):
    means = ndimage.uniform_filter(scene.astype(np.float32), (5, 5, 1)).reshape(labels.size, -1)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels))[:1500]
    svm = make_pipeline(StandardScaler(), GridSearchCV(SVC(), {"C": [10, 100, 1000]}, cv=2))
    with warnings.catch_warnings(action="ignore"):
        return svm.fit(means[rows], labels.flat[rows]).predict(means).reshape(labels.shape)


def compare(scene, truth, labels):
    """Each method's accuracy and, for the jobs, their mean confidence on the same pixels."""
    np.save("labels.npy", labels)
    scored, options = (truth > 0) & (labels == 0), {"labels": "labels.npy", "overwrite": True}
    row = {"svm": np.mean((svm_on_window_means(scene, labels) == truth)[scored])}
    for job, cube in (
        ("cluster", distsparse.cluster("scene.npy", "a.zarr", **options)),
        ("classify", distsparse.classify("scene.npy", "scene.npy", "b.zarr", **options)),
    ):
        row[job] = np.mean((cube["label"].values == truth)[scored])
        row[f"{job} confidence"] = cube["confidence"].values[scored].mean()
    return row


def on_indian_pines(splits, draws):
    scene, truth = (archive("indian_pines")[name] for name in ("cube", "gt"))
    np.save("scene.npy", scene)
    for name, split in splits.items():
        seeds = range(100, 100 + int(draws))
        rows = [compare(scene, truth, split(truth, np.random.default_rng(s))) for s in seeds]
        table = 100 * pd.DataFrame(rows).agg(["mean", "min"])
        print(name, table.round(2).to_string(), sep="\n", flush=True)


def pines(draws=10):
    sizes = {"10 per class": lambda _: 10, "10%": lambda count: max(round(count / 10), 2)}
    splits = {
        name: lambda truth, random, size=size: some_of_each_class(truth, size, random)
        for name, size in sizes.items()
    }
    on_indian_pines(splits, draws)


def fields(draws=3):
    on_indian_pines({"whole fields": half_of_the_fields}, draws)


def generate(side, n_bands=30, n_classes=8):
    """Write a scene of irregular fields and a map with 20 labels per class. Return the truth."""
    random = np.random.default_rng(0)
    spectra = random.normal(size=(n_classes + 1, n_bands)).astype(np.float32)
    plots = random.integers(1, n_classes + 1, (side // 50 + 3,) * 2, np.uint8)
    y, x = np.ogrid[:side, :side]
    truth = plots[(y + 20 * np.sin(x / 37) + 50).astype("i2") // 50, (x + y % 200 // 5) // 50]
    place = {"crs": "EPSG:32616", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4.4e6)}
    layout = {"height": side, "width": side, "tiled": True, **place}
    with rasterio.open("scene.tif", "w", count=n_bands, dtype="int16", **layout) as file:
        for top in range(0, side, 256):
            clean = spectra[truth[top : top + 256]]
            noisy = 3000 + 100 * (clean + 3 * random.standard_normal(clean.shape, np.float32))
            window = ((top, top + len(clean)), (0, side))
            file.write(np.moveaxis(noisy.astype(np.int16), 2, 0), window=window)
    with rasterio.open("labels.tif", "w", count=1, dtype="uint8", **layout) as file:
        file.write(some_of_each_class(truth, lambda _: 20, random), 1)
    return truth


def on_two_workers(line, side, memory):
    truth = generate(int(side))
    with Cluster(Path.cwd(), memory=memory) as cluster:
        began, job = time.perf_counter(), cluster.submit(f"{line} --labels labels.tif -o out.zarr")
        members = (job, *cluster.workers.values())
        peaks = dict.fromkeys((psutil.Process(each.pid) for each in members), 0)
        while job.poll() is None:
            peaks = {each: max(peak, each.memory_info().rss) for each, peak in peaks.items()}
            time.sleep(0.05)
        seconds = time.perf_counter() - began
    assert job.poll() == 0, Path("client.log").read_text()
    client, *workers = (f"{peak / 1e9:.2f}" for peak in peaks.values())
    print(f"{seconds:.0f} s. Peak GB: workers {' and '.join(workers)}, client {client}")
    cube = distsparse.open_cube("out.zarr")
    is_wrong, n_rows = cube["label"].values != truth, cube["label"].encoding["chunks"][0]
    borders = np.arange(n_rows, len(truth) - 2, n_rows)[:, None]
    at, beside = (is_wrong[borders + steps].mean() for steps in ([-1, 0], [-2, 1]))
    print(f"Error: {is_wrong.mean():.2%}; at blocks' borders {at:.2%}; one row in {beside:.2%}")
    print(cube.attrs["choices"])


def classify(side=4000):
    on_two_workers("classify scene.tif scene.tif", side, "2GB")


def cluster(side=1000):
    on_two_workers("cluster scene.tif", side, "3GB")


if __name__ == "__main__":
    logging.disable(logging.INFO)
    benchmarks = {each.__name__: each for each in (pines, fields, classify, cluster)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        benchmarks[sys.argv[1]](*sys.argv[2:])
