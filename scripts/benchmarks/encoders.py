"""Pretrained encoders: their errors on text and photos, and their rate within a job.

    python scripts/benchmarks/encoders.py DATA FOLDER [text] [photos] [direct] [rate]

DATA has banking77.csv and cifar10.zip. Each is encoded once, by `convert`, into FOLDER, and later
runs reuse those vectors. The photos take 5 to 30 minutes of one core.
`direct` checks that a job on the photos themselves gets the same ones.
"""

import argparse
import io
import tempfile
import threading
import time
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from PIL import Image

import distsparse
from distsparse.cli.app import main as command
from distsparse.features.encoding import DEFAULT_MODELS
from distsparse.features.pretrained.sources import folder_of, pinned
from distsparse.jobs.classify.fitting import FitJob
from distsparse.jobs.launch import run_job
from distsparse.kernels.threads import spans, thread_count

BATCH = 32


def vectors_of(source, store, **reading):
    if not store.exists():
        distsparse.convert(source, store, encoder="auto", **reading)
    dataset = distsparse.open_dataset(store, quiet=True)
    return np.asarray(dataset["data"]), dataset["label"].to_numpy()


def photo_vectors(options, split):
    store = options.folder / f"cifar10-{split}.zarr"
    return vectors_of(options.data / "cifar10.zip", store, features=split)


def report_clustering(name, X, y, is_test, per_class, rounds):
    """Labels are drawn from the training part. All samples are in the graph."""
    errors = []
    for seed in range(rounds):
        random, given = np.random.default_rng(seed), np.full(len(y), "", object)
        for label in np.unique(y):
            rows = random.choice(np.flatnonzero((y == label) & ~is_test), per_class, replace=False)
            given[rows] = label
        with tempfile.TemporaryDirectory() as folder:
            np.savez(f"{folder}/few.npz", X=X, y=given.astype(str))
            wrong = (
                distsparse.cluster(f"{folder}/few.npz", f"{folder}/out.zarr")["label"].values != y
            )
        errors.append([100 * wrong[is_test].mean(), 100 * wrong[given == ""].mean()])
    test, unlabelled = np.transpose(errors)
    print(
        f"{name}, cluster, {per_class} labels per class: {test.mean():.1f}% of the test part "
        f"{test.round(1)}, {unlabelled.mean():.1f}% of all the unlabelled",
        flush=True,
    )


def text(options):
    source = options.data / "banking77.csv"
    X, y = vectors_of(source, options.folder / "banking77.zarr", ignore_columns=["split"])
    is_test = pd.read_csv(source)["split"].to_numpy() == 1
    report_clustering("banking77", X, y, is_test, 5, options.rounds)


def photos(options):
    (X, y), (queries, truth) = (photo_vectors(options, split) for split in ("train", "test"))
    with tempfile.TemporaryDirectory() as folder:
        stores = (options.folder / f"cifar10-{split}.zarr" for split in ("train", "test"))
        accuracy = distsparse.classify(*stores, f"{folder}/out.zarr").attrs["summary"]["accuracy"]
    print(f"CIFAR-10, classify, {len(y):,} labels: {100 * (1 - accuracy):.1f}%", flush=True)
    X, is_test = np.vstack([X, queries]), np.arange(len(y) + len(truth)) >= len(y)
    report_clustering("CIFAR-10", X, np.append(y, truth), is_test, 10, options.rounds)


def some_photos(options, count, target):
    """Copy an even sample of the training photos into an archive, and return their rows."""
    with (
        zipfile.ZipFile(options.data / "cifar10.zip") as whole,
        zipfile.ZipFile(target, "w") as part,
    ):
        names = sorted(n for n in whole.namelist() if n.startswith("train/") and n[-1] != "/")
        rows = np.linspace(0, len(names) - 1, count, dtype=int)
        for row in rows:
            part.writestr(names[row], whole.read(names[row]))
    return rows


def some_texts(options, count, target):
    table = pd.read_csv(options.data / "banking77.csv")[["text", "label"]]
    table = table.sample(count, random_state=0)
    table.assign(label=table["label"].str[0].str.lower() < "g").to_csv(target, index=False)


def direct(options):
    with tempfile.TemporaryDirectory() as folder:
        rows = some_photos(options, 300, source := f"{folder}/some.zip")
        assert command(["fit", source, "-o", f"{folder}/model.zarr"]) == 0
        model = distsparse.load_model(f"{folder}/model.zarr")
        difference = abs(model.training_.numbers - photo_vectors(options, "train")[0][rows]).max()
    print(f"300 photos chose {model.choices_.get('encoder')}")
    print(f"Their vectors differ from the stored ones by at most {difference:.1g}")


@dataclass(frozen=True, kw_only=True)
class EncodingOnly(FitJob):
    """The stage with which `fit`, `classify`, `cluster` and `evaluate` begin."""

    def execute(self, run):
        self._training.encode(run)
        return {}


class Bare:
    """The library as its manual uses it, at our precision. Texts are sorted, to save padding."""

    def __init__(self, kind):
        import transformers

        folder = folder_of(pinned(DEFAULT_MODELS[kind]))
        reader = transformers.AutoTokenizer if kind == "text" else transformers.AutoImageProcessor
        self.kind, self.prepare = kind, reader.from_pretrained(folder)
        self.model = transformers.AutoModel.from_pretrained(folder)

    def __call__(self, source):
        import torch

        from distsparse.features.pretrained.networks import HAS_BFLOAT16

        if self.kind == "text":
            samples = sorted(pd.read_csv(source)["text"], key=len)
            settings = {"padding": True, "truncation": True}
        else:
            with zipfile.ZipFile(source) as archive:
                samples = [Image.open(io.BytesIO(archive.read(n))) for n in archive.namelist()]
            settings = {"size": {"shortest_edge": 224}, "do_center_crop": False}
        is_rounded = HAS_BFLOAT16 and self.kind == "photos"
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=is_rounded):
            for rows in spans(len(samples), BATCH):
                self.model(**self.prepare(samples[rows], return_tensors="pt", **settings))


@contextmanager
def measured(what, count):
    peak, done, process = 0, threading.Event(), psutil.Process()

    def watch():
        nonlocal peak
        while not done.wait(0.05):
            peak = max(peak, process.memory_info().rss)

    (watcher := threading.Thread(target=watch)).start()
    began = time.perf_counter()
    try:
        yield
    finally:
        seconds = time.perf_counter() - began
        done.set()
        watcher.join()
    print(
        f"{what:<28}{count:>6,}{count / seconds:>9.1f} a second{peak / 1e6:>7,.0f} MB", flush=True
    )


def rate(options):
    """All in one process, whose models and kernels are loaded before anything is timed."""
    import torch

    torch.set_num_threads(thread_count(None))
    kinds = {"text": (some_texts, "csv", 2000), "photos": (some_photos, "zip", 80)}
    for kind, (write, suffix, most) in kinds.items():
        bare, encoder = Bare(kind), DEFAULT_MODELS[kind]
        with tempfile.TemporaryDirectory() as folder:
            write(options, 20, train := f"{folder}/train.{suffix}")
            model, settings = f"{folder}/model.zarr", {"encoder": encoder}
            run_job(FitJob(train=[train], output=model, settings=settings))
            distsparse.classify(model, train, f"{folder}/warm.zarr")
            bare(train)
            for count in (int(options.scale * most / 4), int(options.scale * most)):
                write(options, count, source := f"{folder}/{count}.{suffix}")
                with measured(f"{kind}, bare library", count):
                    bare(source)
                with measured(f"{kind}, encoding stage", count):
                    output = f"{folder}/stage-{count}.zarr"
                    run_job(EncodingOnly(train=[source], output=output, settings=settings))
                with measured(f"{kind}, whole classify job", count):
                    distsparse.classify(model, source, f"{folder}/answers-{count}.zarr")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (text, photos, direct, rate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--rounds", type=int, default=3, help="draws of the labels")
    parser.add_argument("--scale", type=float, default=1, help="of the sizes in `rate`")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.sections:
        sections[name](options)
