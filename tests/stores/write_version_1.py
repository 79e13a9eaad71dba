"""Write version_1.zip: one small store of each kind in format version 1, and what each must give.

Run it with release 0.1.0 (commit 7305232) on PYTHONPATH. All data is generated. The jobs read and
write memory:// URLs, so that no store names a folder of the machine that made it.
"""

import json
import zipfile
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
from scipy import sparse

import distsparse
from distsparse.cli.app import main

ROOT = "memory://version-1"
CLASSES = np.array(["ash", "elm", "yew"])


def url(name):
    return f"{ROOT}/{name}"


def save(name, **arrays):
    with fsspec.open(url(name), "wb") as file:
        np.savez_compressed(file, **arrays)


def command(line):
    assert main(line.format(ROOT).split()) == 0


def images(count, random):
    patterns = np.random.default_rng(1).uniform(40, 200, (3, 6, 6))
    classes = np.arange(count) % 3
    noisy = patterns[classes] + random.normal(0, 60, (count, 6, 6))
    return noisy.clip(0, 255).astype(np.uint8), CLASSES[classes]


def save_models(train, labels, queries):
    """Save each model, and return what it answers to the queries."""
    flat, flat_queries = (part.reshape(len(part), -1).astype(float) for part in (train, queries))
    columns = [f"pixel_{number}" for number in range(flat.shape[1])]
    forms = {
        "images": (train, queries),
        "flat": (flat, flat_queries),
        "table": tuple(pd.DataFrame(part, columns=columns) for part in (flat, flat_queries)),
        "sparse": tuple(sparse.csr_array(part * (part > 120)) for part in (flat, flat_queries)),
    }
    models = {
        "automatic": ("images", "auto", {}),
        "shifted": ("images", "auto", {"shifts": 1, "n_components": 10, "penalty": 0.1}),
        "regenerated": ("images", "auto", {"shifts": 1, "n_components": 10, "penalty": 0.1}),
        "prepared": ("images", "auto", {"equalize": True, "deskew": True, "penalty": 0.1}),
        "table": ("table", "auto", {"standardize": True, "whiten": True, "n_components": 8}),
        "sparse": ("sparse", "auto", {"penalty": 0.1}),
        "eigenmaps": ("flat", "auto", {"reduction": "eigenmaps", "n_components": 4}),
        "subspace": ("flat", "ncsc", {"kappa": 3}),
    }
    answers = {}
    for name, (form, method, settings) in models.items():
        model = distsparse.make_classifier(method, **settings).fit(forms[form][0], labels)
        if name == "regenerated":
            model.engine_.memory = 0  # A dictionary that does not fit is left out of the store.
        distsparse.save_model(model, url(f"model-{name}.zarr"))
        labelled = distsparse.load_model(url(f"model-{name}.zarr")).predict(forms[form][1])
        answers[name] = {"form": form, "labels": labelled.tolist()}
    return answers


def write_stores():
    random = np.random.default_rng(0)
    (train, labels), (queries, truth) = images(30, random), images(24, random)
    save("train.npz", images=train, labels=labels)
    save("queries.npz", images=queries, labels=truth)
    save("few.npz", images=train, labels=np.where(np.arange(30) < 9, labels, ""))

    command("convert {0}/train.npz -o {0}/dense.zarr")
    distsparse.convert(
        sparse.csr_array((train * (train > 120)).reshape(30, -1)), url("sparse.zarr")
    )
    models = save_models(train, labels, queries)
    command("fit {0}/train.npz -o {0}/model-fitted.zarr --penalty 0.1")
    fitted = distsparse.load_model(url("model-fitted.zarr"))
    models["fitted"] = {"form": "images", "labels": fitted.predict(queries).tolist()}

    command("classify {0}/train.npz {0}/queries.npz -o {0}/classification.zarr --shifts 1 --codes")
    command("classify {0}/train.npz {0}/queries.npz -o {0}/occlusion.zarr --occlusion")
    command("cluster {0}/few.npz -o {0}/clustering.zarr --suggest 2")
    options = {"methods": "knn,nn", "rounds": 2, "train_per_class": [2, 4]}
    distsparse.evaluate(url("train.npz"), url("experiment.zarr"), **options)
    cubes = {}
    for name in ("classification", "occlusion", "clustering", "experiment"):
        cube = distsparse.open_cube(url(f"{name}.zarr"))
        cubes[name] = {key: values.to_numpy().tolist() for key, values in cube.items()}
    kept = distsparse.open_cube(url("occlusion.zarr")).attrs["model"]
    errors = distsparse.load_model(url(f"occlusion.zarr/{kept}")).error_images(queries[:2])
    return {"models": models, "cubes": cubes, "error_images": errors.tolist()}


def write_archive(expected):
    files = fsspec.filesystem("memory")
    target = Path(__file__).with_name("version_1.zip")
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("expected.json", json.dumps(expected))
        for path in files.find(ROOT):
            content = files.cat_file(path)
            if "/attempt-" in path:
                content = json.dumps(json.loads(content) | {"machine": "somewhere 0.0"})
            archive.writestr(path.removeprefix("/version-1/"), content)


if __name__ == "__main__":
    write_archive(write_stores())
