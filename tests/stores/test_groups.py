import pytest

from distsparse.errors import InputError
from distsparse.stores import groups, locations


def make(location, note, **options):
    with groups.new_store(location, "model", **options) as group:
        group.attrs["note"] = note
        if note == "fail":
            raise RuntimeError


def test_a_failed_replacement_leaves_the_old_store_and_nothing_else(tmp_path):
    make(tmp_path / "store", "old")
    with pytest.raises(InputError, match="`overwrite=True`"):
        make(tmp_path / "store", "new")
    with pytest.raises(RuntimeError):
        make(tmp_path / "store", "fail", overwrite=True)

    assert groups.open_store(tmp_path / "store").attrs["note"] == "old"
    assert locations.list_names(tmp_path) == ["store"]


@pytest.mark.parametrize("content", ['{"attributes": {}}', "[]", "not JSON"])
def test_another_programs_store_is_never_replaced(tmp_path, content):
    (tmp_path / "zarr.json").write_text(content)
    with pytest.raises(InputError, match="not a distsparse store"):
        make(tmp_path, "new", overwrite=True)
    assert (tmp_path / "zarr.json").read_text() == content


def test_a_name_like_a_pattern_replaces_only_itself(tmp_path):
    make(tmp_path / "run1", "kept")
    make(tmp_path / "run[1]", "old")
    groups.start_over(tmp_path / "run[1]", "model")
    locations.remove(tmp_path / "run[1]")
    assert locations.list_names(tmp_path) == ["run1"]


def test_opening_names_what_is_wrong(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        groups.open_store(tmp_path / "store")
    make(tmp_path / "store", "")
    with pytest.raises(InputError, match="is a model store; a dataset store is needed"):
        groups.open_store(tmp_path / "store", "dataset")
    groups.publish(tmp_path / "store", {"format_version": 99})
    with pytest.raises(InputError, match="Upgrade"):
        groups.open_store(tmp_path / "store")
