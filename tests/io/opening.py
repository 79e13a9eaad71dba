import pytest

from distsparse import InputError, ReadOptions, open_dataset
from distsparse.io.samples import labels_of, read_rows


def opened(source, role="train", like=None, **options):
    return open_dataset(source, ReadOptions(**options), role=role, like=like)


def values(dataset):
    block = read_rows(dataset)
    return block.toarray() if hasattr(block, "toarray") else block


def labels(dataset):
    """The labels as a list, with None for the unlabelled."""
    names, labeled = labels_of(dataset)
    return [n if known else None for n, known in zip(names.tolist(), labeled, strict=True)]


def ids(dataset):
    return dataset["sample"].to_numpy().tolist()


def refusal(source, role="train", like=None, **options):
    with pytest.raises(InputError) as caught:
        read_rows(opened(source, role, like, **options))
    return str(caught.value)
