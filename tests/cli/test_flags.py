import re
from pathlib import Path

import pytest

import distsparse
from distsparse.cli.app import main
from distsparse.cli.flags import with_flags


@pytest.mark.parametrize(
    ("message", "spelt"),
    [
        ("Name it with `id_column`.", "Name it with --id-column."),
        ("Give `header=True` or `header=False`.", "Give --header or --no-header."),
        ("Use fewer `n_components`.", "Use fewer --components."),
        ("Give `on_invalid='skip'`.", "Give --on-invalid skip."),
        ("Give `unlabeled='-1'`.", "Give --unlabeled=-1."),
        ("Give `label_column='a b'`.", "Give --label-column 'a b'."),
        ("The file's class '`cat`' needs `labels`.", "The file's class '`cat`' needs --labels."),
        ("Stop it with `distsparse cancel`.", "Stop it with `distsparse cancel`."),
    ],
)
def test_keywords_become_flags(message, spelt):
    assert with_flags(message) == spelt


def test_python_reads_the_keyword_and_the_command_the_flag(tmp_path, capsys):
    (table := tmp_path / "a.csv").write_text("a,b\n1.5,2.5\n3.5,4.5\n")
    with pytest.raises(distsparse.InputError, match="`label_column`"):
        distsparse.cluster(table, tmp_path / "out")
    assert main(["cluster", str(table), "-o", str(tmp_path / "out")]) == 2
    assert "--label-column" in capsys.readouterr().err


def test_only_the_command_line_spells_flags():
    package = Path(distsparse.__file__).parent
    spelling = [
        path.name
        for path in package.rglob("*.py")
        if "cli" not in path.relative_to(package).parts
        and re.search(r"(?<![-\w])--[a-z]{3}", path.read_text(encoding="utf-8"))
    ]
    assert spelling == ["retirement.py"]  # Those are Dask's.
