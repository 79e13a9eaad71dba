import pytest

from distsparse import FrameletClustering
from tests.estimators.clustering.digits import X, Y


@pytest.fixture(scope="session")
def fitted():
    return FrameletClustering().fit(X, Y)
