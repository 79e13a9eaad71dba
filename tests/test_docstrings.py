import doctest
import inspect

import pytest

import distsparse


@pytest.mark.parametrize("name", distsparse.__all__)
def test_a_public_name_has_its_sections_and_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value = getattr(distsparse, name)
    headings = {line.strip() for line in value.__doc__.splitlines()}
    assert "Examples" in headings
    if inspect.isfunction(value):
        assert "Parameters" in headings
        assert "Returns" in headings or inspect.signature(value).return_annotation is None

    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for examples in doctest.DocTestFinder().find(value, name, globs={}):
        runner.run(examples)
    assert runner.tries > 0
    assert runner.failures == 0
