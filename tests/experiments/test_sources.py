import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from distsparse.cli.app import main
from distsparse.experiments import sources
from distsparse.experiments.sources import DOWNLOADS as REAL


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Offer bytes on loopback in place of a data set's own address. Returns the served file."""
    monkeypatch.delenv("DISTSPARSE_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()

        def offer(name, content):
            file = tmp_path / REAL[name].url.rpartition("/")[2]
            file.write_bytes(content)
            url = f"http://127.0.0.1:{server.server_port}/{file.name}"
            digest = hashlib.sha256(content).hexdigest()
            sources.DOWNLOADS[name] = replace(REAL[name], url=url, sha256=digest)
            return file

        yield offer
        server.shutdown()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def pgm(level):
    buffer = io.BytesIO()
    Image.new("L", (3, 2), level).save(buffer, "PPM")
    return buffer.getvalue()


BANKNOTES = zipped({"data_banknote_authentication.txt": "1,2,3,4,0\r\n5,6,7,8,1"})


def test_a_download_happens_once(serve):
    file = serve("banknote", BANKNOTES)
    for _ in range(2):
        X, y = sources.load("banknote")
        assert (X.tolist(), y.tolist()) == ([[1, 2, 3, 4], [5, 6, 7, 8]], [0, 1])
        file.unlink(missing_ok=True)


@pytest.mark.parametrize("fault", ["changed", "missing"])
def test_a_failed_download_keeps_nothing_and_names_the_way_out(fault, serve, tmp_path, capsys):
    file = serve("banknote", BANKNOTES)
    file.write_bytes(BANKNOTES[:-1]) if fault == "changed" else file.unlink()
    assert main(["reproduce", "table-2", "-o", str(tmp_path / "out.zarr")]) == 1
    message = capsys.readouterr().err
    assert ("SHA256" if fault == "changed" else "404") in message
    assert "DISTSPARSE_DATA" in message
    assert not list(tmp_path.glob("cache/*"))
    assert not (tmp_path / "out.zarr").exists()


def test_mnist_test_images_follow_the_training_images(serve):
    buffer = io.BytesIO()
    np.savez(buffer, x_test=[[[9]]], y_test=[1], x_train=[[[3]], [[4]]], y_train=[0, 5])
    serve("mnist", buffer.getvalue())
    images, labels = sources.load("mnist")
    assert (images.ravel().tolist(), labels.tolist()) == ([3, 4, 9], [0, 5, 1])


@pytest.mark.parametrize("name", ["orl", "yaleb"])
def test_faces_come_in_natural_order_without_strays(name, serve):
    faces = {"s10/1.pgm": pgm(3), "s2/10.pgm": pgm(2), "s2/9.pgm": pgm(1)}
    strays = {"README": "", "s2/a_Ambient.pgm": pgm(9), "s2/3.pgm.bad": ""}
    serve(name, zipped(faces | strays))
    images, labels = sources.load(name)
    assert images.shape == (3, 2, 3)
    assert (images[:, 0, 0].tolist(), labels.tolist()) == ([1, 2, 3], [0, 0, 1])


def test_the_lung_study_is_read_from_r(serve, tmp_path):
    rdata = pytest.importorskip("rdata")
    values = np.arange(6.0).reshape(3, 2)
    study = {"x": values, "y": pd.Categorical(["mesothelioma", "adenocarcinoma", "mesothelioma"])}
    rdata.write_rda(tmp_path / "study", {"gordon": study}, compression="xz")
    serve("lung", (tmp_path / "study").read_bytes())
    X, y = sources.load("lung")
    assert (X.tolist(), y.tolist()) == (values.tolist(), [1, 0, 1])


@pytest.mark.parametrize(
    ("name", "shape", "n_classes"),
    [("banknote", (1372, 4), 2), ("orl", (400, 112, 92), 40), ("leukemia", (72, 7129), 2)],
)
def test_the_folder_is_used_without_a_download(name, shape, n_classes, data_folder):
    X, y = sources.load(name)
    assert (X.shape, len(set(y))) == (shape, n_classes)
