"""Time and peak memory of `convert`, `export` and `report`, beside the bare readers.

Usage: python scripts/benchmarks/files.py FOLDER [csv] [images] [report] [h5ad]

The inputs are generated in FOLDER on first use. Every figure is of a whole process.
"""

import io
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

from distsparse.stores import cubes, groups, locations

BARE_CSV = "import sys, pyarrow.csv; pyarrow.csv.read_csv(sys.argv[1])"
PANDAS_CSV = "import sys, pandas; pandas.read_csv(sys.argv[1])"
BARE_IMAGES = """
import sys, pathlib, numpy, PIL.Image
paths = sorted(pathlib.Path(sys.argv[1]).glob("*/*"))
numpy.stack([numpy.asarray(PIL.Image.open(path)) for path in paths])
"""
# A child's peak memory starts at its parent's, so a small process starts each command.
MEASURE = """
import contextlib, ctypes, os, resource, subprocess, sys, time
ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER, so that local workers count too.
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
seconds = time.perf_counter() - start
with contextlib.suppress(ChildProcessError):
    while True:
        os.wait()
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(title, *command, output=None, repeats=2):
    """The best time of a few runs, so that the file cache serves every reader alike."""
    runs = []
    for _ in range(repeats):
        if output:
            locations.remove(output)
        arguments = [sys.executable, "-c", MEASURE, *map(str, command)]
        runs.append(list(map(float, subprocess.check_output(arguments).split())))
    seconds, kilobytes = min(runs)[0], max(run[1] for run in runs)
    print(f"{title:32} {seconds:6.2f} s {kilobytes * 1024 / 1e6:6.0f} MB", flush=True)
    return seconds


def distsparse(name, source, output, repeats=2):
    command = [shutil.which("distsparse", path=Path(sys.executable).parent), name, source]
    return measure(f"distsparse {name}", *command, "-o", output, output=output, repeats=repeats)


def write_csv(path, random):
    """1 GB: an id, 100 numbers of six decimals and a label in each row."""
    text = io.StringIO()
    np.savetxt(text, random.normal(size=(20_000, 100)), "%.6f", ",")
    lines = text.getvalue().splitlines()
    with path.open("w") as file:
        print("id", *(f"x{column}" for column in range(100)), "label", sep=",", file=file)
        for row in range(1_040_000):
            file.write(f"s{row},{lines[row % len(lines)]},class{row % 10}\n")


def write_images(path, random):
    """50,000 colour PNG files of 64x64 pixels, in 100 classes."""
    files = []
    for _ in range(500):
        coarse = Image.fromarray(random.integers(0, 256, (12, 12, 3), np.uint8))
        coarse.resize((64, 64)).save(content := io.BytesIO(), "PNG")
        files.append(content.getvalue())
    for name in range(100):
        (path / f"class{name}").mkdir(parents=True)
        for number, content in enumerate(files):
            (path / f"class{name}/{number}.png").write_bytes(content)


def write_cube(path, random, size=1_000_000):
    """A classification of a million samples into 100 classes, with text ids and true labels."""
    cube = cubes.create_cube(
        path,
        "classification",
        attributes={"job_id": "benchmark"},
        coordinates={"class": [f"class{name}" for name in range(100)]},
        sizes={"sample": size, "rank": 5},
        chunks={"sample": 10_000},
        id_dtype=str,
        optional=["true_label"],
    )
    truth = random.integers(0, 100, size)
    answers = np.where(random.random(size) < 0.9, truth, random.integers(0, 100, size))
    cube.write(
        {},
        sample=np.char.add("s", np.arange(size).astype(str)),
        label=cube.labels(answers),
        true_label=cube.labels(truth),
        confidence=random.random(size),
        residual=random.random((size, 100), np.float32),
        status=np.ones(size),
    )
    groups.publish(path, {"complete": True})


def write_h5ad(path, random, n_cells=100_000, n_genes=20_000, n_types=10):
    """1,000 reads for each cell, from its type's expression. One cell in 100 is labelled."""
    from scipy import sparse

    expression = random.lognormal(0, 1.5, n_genes) * random.lognormal(0, 0.5, (n_types, n_genes))
    pools = [
        random.choice(n_genes, 10**6, p=row / row.sum()).astype(np.int32) for row in expression
    ]
    types = np.arange(n_cells) % n_types
    reads = np.concatenate([random.choice(pools[kind], 1000) for kind in types])
    bounds = np.arange(0, len(reads) + 1, 1000, dtype=np.int32)
    counts = sparse.csr_array((np.ones(len(reads), np.float32), reads, bounds), (n_cells, n_genes))
    counts.sum_duplicates()
    with h5py.File(path, "w") as file:
        matrix = file.create_group("X")
        matrix.attrs.update({"encoding-type": "csr_matrix", "shape": counts.shape})
        for part in ("data", "indices", "indptr"):
            matrix[part] = getattr(counts, part)
        for table, word, count in (("obs", "cell", n_cells), ("var", "gene", n_genes)):
            file[f"{table}/_index"] = [f"{word}{number}" for number in range(count)]
            file[table].attrs["_index"] = "_index"
        file["obs/cell_type/categories"] = [f"type{kind}" for kind in range(n_types)]
        file["obs/cell_type/codes"] = np.where(random.random(n_cells) < 0.01, types, -1)


def run_csv(source, folder):
    bare = min(
        measure("pyarrow.csv.read_csv", sys.executable, "-c", BARE_CSV, source),
        measure("pandas.read_csv", sys.executable, "-c", PANDAS_CSV, source),
    )
    print(f"ratio {distsparse('convert', source, folder / 'out.zarr') / bare:.2f}")


def run_images(source, folder):
    bare = measure("Pillow", sys.executable, "-c", BARE_IMAGES, source)
    print(f"ratio {distsparse('convert', source, folder / 'out.zarr') / bare:.2f}")


def run_report(source, folder):
    distsparse("report", source, folder / "report.html")
    print(f"page of {(folder / 'report.html').stat().st_size / 1e6:.2f} MB")
    distsparse("export", source, folder / "export.csv", repeats=1)
    print(f"table of {(folder / 'export.csv').stat().st_size / 1e6:.0f} MB")


def run_h5ad(source, folder):
    distsparse("cluster", source, folder / "cells.zarr", repeats=1)
    answers = cubes.open_cube(folder / "cells.zarr")["label"].to_numpy().tolist()
    print(f"error {np.mean([name != f'type{i % 10}' for i, name in enumerate(answers)]):.2%}")


CASES = {
    "csv": ("table.csv", write_csv, run_csv),
    "images": ("images", write_images, run_images),
    "report": ("cube.zarr", write_cube, run_report),
    "h5ad": ("cells.h5ad", write_h5ad, run_h5ad),
}


def main(folder, *names):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names or CASES:
        file_name, write, run = CASES[name]
        if not (source := Path(folder, file_name)).exists():
            write(source, np.random.default_rng(0))
        run(source, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
