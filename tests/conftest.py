import os
import signal
from pathlib import Path

import pytest


def pytest_configure():
    # A shell starts a background command with Ctrl-C ignored, and some tests press it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The tests of encoders ask for them. No other may depend on whether the extra is installed.
    os.environ["DISTSPARSE_ENCODER"] = "none"


@pytest.fixture(scope="session")
def data_folder():
    """The folder of public data sets that DISTSPARSE_DATA names; without it, the test skips."""
    folder = os.environ.get("DISTSPARSE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DISTSPARSE_DATA names no folder of data sets")
    return Path(folder)
