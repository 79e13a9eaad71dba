import pickle
import shutil
import struct
import zlib

import fsspec
import numpy as np
import pytest
from PIL import Image

from distsparse.io.formats import images
from distsparse.io.samples import rows_source
from tests.io.opening import ids, labels, opened, refusal, values

UPRIGHT = np.kron(np.arange(6, dtype=np.uint8).reshape(2, 3) * 40, np.ones((8, 8), np.uint8))
# How a camera stores the upright picture under each EXIF orientation.
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.T,
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].T,
    8: np.rot90(UPRIGHT, -1),
}


@pytest.fixture
def save(tmp_path):
    def save(name, pixels=UPRIGHT, **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.ascontiguousarray(pixels)).save(tmp_path / name, **options)

    return save


def test_a_folder_for_each_class_with_strays(save, tmp_path, caplog):
    caplog.set_level("INFO", "distsparse")
    for name in ("cat/10.png", "cat/2.PGM", "dog/more/1.tif", "loose.png"):
        save(name)
    for stray in ("README", "cat/Thumbs.db", "cat/._2.png", ".DS_Store"):
        (tmp_path / stray).write_text("stray")
    fsspec.filesystem("memory").put(str(tmp_path), f"/{tmp_path.name}", recursive=True)
    for source in (tmp_path, f"memory://{tmp_path.name}"):
        dataset = opened(source)
        assert ids(dataset) == ["cat/2.PGM", "cat/10.png", "dog/more/1.tif", "loose.png"]
        assert labels(dataset) == ["cat", "cat", "dog", None]
        np.testing.assert_array_equal(values(dataset), [UPRIGHT] * 4)
    assert "Passed over 2 other files" in caplog.text


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_images_come_out_upright(save, tmp_path, suffix):
    for orientation, pixels in STORED.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        save(f"{orientation}.{suffix}", pixels, exif=exif)
    np.testing.assert_allclose(values(opened(tmp_path, "data")), [UPRIGHT] * 8, atol=2)


@pytest.mark.parametrize("suffix", ["png", "pgm", "tif"])
def test_sixteen_bits_are_kept_and_eight_are_scaled_to_them(save, tmp_path, suffix):
    deep = UPRIGHT.astype(np.uint16) * 257
    save(f"a.{suffix}", deep + 1)
    save("b.png")
    np.testing.assert_array_equal(values(opened(tmp_path, "data")), [deep + 1, deep])


def test_grey_colour_and_transparent_images_mix(save, tmp_path):
    colour = np.dstack([UPRIGHT, 255 - UPRIGHT, UPRIGHT // 2])
    save("a.png")
    save("b.png", colour)
    save("c.png", np.dstack([0 * colour, 255 - UPRIGHT]))
    grey = np.dstack([UPRIGHT] * 3)
    np.testing.assert_array_equal(values(opened(tmp_path, "data")), [grey, colour, grey])


@pytest.mark.parametrize("n_headers", [1000, 1])
def test_mixed_sizes_need_no_option(save, tmp_path, monkeypatch, n_headers):
    monkeypatch.setattr(images, "_HEADERS_READ", n_headers)
    save("a/1.png")
    save("b/2.png", np.kron(UPRIGHT, np.ones((2, 2), np.uint8)))
    small, large = values(opened(tmp_path)).astype(int)
    np.testing.assert_array_equal(small, UPRIGHT)
    shrunk = Image.open(tmp_path / "b/2.png").resize((24, 16), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(large, shrunk)
    small, large = values(opened(tmp_path, resize="8x12")).astype(int)
    assert small.shape == (8, 12)
    assert abs(small - large).max() <= 3


def test_large_photos_of_mixed_sizes_shrink_and_queries_follow(save, tmp_path):
    for name, size in {"train/a/1": (448, 600), "train/b/1": (900, 800), "query": (50, 40)}.items():
        save(f"{name}.png", np.full((*size, 3), (200, 30, 90), np.uint8))
    train = opened(tmp_path / "train")
    assert train.attrs["notes"] == ["Images brought to one size, 224x300"]
    query = opened(tmp_path / "query.png", "queries", train)
    np.testing.assert_array_equal(values(query), np.full((1, 224, 300, 3), (200, 30, 90)))


def test_queries_take_the_training_form(save, tmp_path):
    save("train/a/1.png")
    save("train/b/1.png")
    save("query.png", np.dstack([UPRIGHT] * 3))
    train = opened(tmp_path / "train", resize="4x6")
    query = opened(tmp_path / "query.png", "queries", train)
    np.testing.assert_array_equal(values(query), values(train)[:1])


def test_a_cut_image_is_refused_or_skipped(save, tmp_path):
    save("a/1.png")
    save("b/1.png", np.random.default_rng(0).integers(0, 255, UPRIGHT.shape, np.uint8))
    (tmp_path / "b/1.png").write_bytes((tmp_path / "b/1.png").read_bytes()[:200])
    assert "b/1.png cannot be read as an image" in refusal(tmp_path)
    skipped = values(opened(tmp_path, on_invalid="skip"))
    assert np.isnan(skipped).all(axis=(1, 2)).tolist() == [False, True]


def test_a_folder_of_splits_is_not_taken_for_classes(save, tmp_path):
    save("train/cat/1.png")
    save("test/cat/1.png")
    save("train/dog/2.png")
    assert labels(opened(tmp_path)) == ["cat", "dog"]
    assert ids(opened(tmp_path, "queries")) == ["cat/1.png"]
    assert "which are not merged" in refusal(tmp_path, "cluster")
    assert ids(opened(tmp_path, "cluster", features="train")) == ["cat/1.png", "dog/2.png"]


def test_a_file_of_labels_may_name_images_without_their_extension(save, tmp_path):
    save("photos/a.png")
    save("photos/b.png")
    (tmp_path / "labels.csv").write_text("id,breed\nb,pug\na,collie\n")
    assert labels(opened(tmp_path / "photos", labels=tmp_path / "labels.csv")) == ["collie", "pug"]


def deep_png(pixels):
    def chunk(kind, content):
        checksum = struct.pack(">I", zlib.crc32(kind + content))
        return struct.pack(">I", len(content)) + kind + content + checksum

    height, width, n_bands = pixels.shape
    header = struct.pack(">2I5B", width, height, 16, 2 if n_bands == 3 else 6, 0, 0, 0)
    lines = zlib.compress(b"".join(b"\0" + line.astype(">u2").tobytes() for line in pixels))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", lines) + chunk(b"IEND", b"")
    )


def deep_tiff(pixels, deflate):
    content = pixels.astype("<u2").tobytes()
    content = zlib.compress(content) if deflate else content
    height, width, _ = pixels.shape
    tags = {
        256: width,
        257: height,
        258: 16,
        259: 8 if deflate else 1,
        262: 2,
        273: 8,
        277: 3,
        278: height,
        279: len(content),
    }
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return (
        b"II*\0"
        + struct.pack("<I", 8 + len(content))
        + content
        + struct.pack("<H", len(tags))
        + entries
        + bytes(4)
    )


def test_sixteen_bit_colour_keeps_its_low_byte(tmp_path):
    deep = np.random.default_rng(0).integers(0, 2**16, (4, 5, 3), np.uint16)
    files = {
        "a.png": deep_png(deep),
        "opaque.png": deep_png(np.dstack([deep, np.full((4, 5), 65535)])),
        "a.ppm": b"P6 5 4 65535\n" + deep.astype(">u2").tobytes(),
        "a.tif": deep_tiff(deep, False),
        "packed.tif": deep_tiff(deep, True),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    np.testing.assert_array_equal(values(opened(tmp_path, "data")), [deep] * 5)


@pytest.mark.parametrize("below", ["", "train/"])
def test_a_zip_reads_as_the_folder_in_it(save, tmp_path, below):
    for number, name in enumerate(["cat/2.png", "cat/10.png", "dog/1.png"]):
        save(f"in/photos/{below}{name}", UPRIGHT + number)
    if below:
        save("in/photos/test/cat/1.png")
    save("in/__MACOSX/photos/cat/._2.png")
    dataset = opened(shutil.make_archive(tmp_path / "photos", "zip", tmp_path / "in"))
    assert (ids(dataset), labels(dataset)) == (
        ["cat/2.png", "cat/10.png", "dog/1.png"],
        ["cat", "cat", "dog"],
    )
    rows = pickle.loads(pickle.dumps(rows_source(dataset)))
    np.testing.assert_array_equal(rows[:], [UPRIGHT, UPRIGHT + 1, UPRIGHT + 2])


def test_a_zip_of_something_else_says_to_unpack_it(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text("1,2")
    assert "Unpack it" in refusal(shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in"))


def test_images_without_their_extension_are_known_by_their_content(save, tmp_path):
    for name in ("ann.gif", "ann.glad", "ann.sad", "bob.glad"):
        save(name, format="gif")
    (tmp_path / "README").write_text("Faces")
    np.testing.assert_array_equal(values(opened(tmp_path, "data")), [UPRIGHT] * 4)
