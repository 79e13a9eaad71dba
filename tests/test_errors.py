import pickle

import pytest

from distsparse.errors import InputError, StoreOutage, printable


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://me:pw@host/a.csv is empty.", "https://host/a.csv is empty."),
        ("https://token@host:8/a", "https://host:8/a"),
        ("ftp://me:p@ss@host/a", "ftp://host/a"),
        ("s3://key:se/cret@bucket/a", "s3://bucket/a"),
        ("Cannot open http://host/a?sig=x/y&b=1: gone.", "Cannot open http://host/a: gone."),
        ("500, url='http://host/a?sig=x'", "500, url='http://host/a'"),
        ("http://host:80/cat@2x.png", "http://host:80/cat@2x.png"),
        ("abfs://box@account/a", "abfs://box@account/a"),
        ("me@host: why? é\n\tnext", "me@host: why? é\n\tnext"),
        ("\x1b]0;title\x07\r\x9b", r"\x1b]0;title\x07\r\x9b"),
    ],
)
def test_a_message_shows_no_secret_and_no_escape(text, shown):
    assert printable(text) == shown
    for kind in (InputError, StoreOutage):
        assert str(pickle.loads(pickle.dumps(kind(text)))) == shown
