import os

import pytest

from distsparse import InputError
from distsparse.io.files import list_files, open_file
from distsparse.io.outputs import new_file
from distsparse.stores import locations


@pytest.fixture(params=["disk", "disk without attributes", "object store"])
def location(request, tmp_path, monkeypatch):
    if request.param == "disk without attributes":
        monkeypatch.delattr(os, "setxattr", raising=False)
    folder = f"memory://{tmp_path.name}" if request.param == "object store" else tmp_path
    return f"{folder}/page[1].html"


def write(location, content, **options):
    with new_file(location, **options) as file:
        file.write(content)


def read(location):
    with open_file(location) as file:
        return file.read()


def test_only_an_unedited_file_of_ours_is_replaced_unasked(location):
    write(location, b"first")
    write(location, b"second")
    with pytest.raises(TypeError):
        write(location, None)
    assert read(location) == b"second"

    locations.write_json(location, 1)
    with pytest.raises(InputError, match="`overwrite=True`"):
        write(location, b"third")
    write(location, b"third", overwrite=True)
    assert read(location) == b"third"


def test_a_file_in_an_input_folder_is_never_replaced(tmp_path):
    (tmp_path / "cat.png").write_text("cat")
    with pytest.raises(InputError, match="part of the input"):
        write(tmp_path / "cat.png", b"plot", overwrite=True, inputs=[tmp_path])


def test_a_link_to_a_folder_repeats_no_file(tmp_path):
    for name in ("photos/cat/a.png", "elsewhere/b.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    links = {"cat/up": "photos", "top": ".", "dog": "elsewhere", "hound": "elsewhere"}
    for name, target in links.items():
        (tmp_path / "photos" / name).symlink_to(tmp_path / target)
    assert list_files(str(tmp_path / "photos")) == ["cat/a.png", "dog/b.png"]
