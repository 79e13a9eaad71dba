import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_sample_images

from distsparse.features.pretrained import sources

THINGS = {
    "food": ["pizza with cheese", "a bowl of soup", "some fresh bread", "grilled salmon"],
    "travel": ["a flight to Rome", "a train ticket", "a hotel room", "a ferry crossing"],
    "music": ["an electric guitar", "a jazz album", "piano lessons", "a drum kit"],
}
ASKING = ["Where can I get {} around here?", "I am looking for {} this week.", "Is {} very dear?"]


@pytest.fixture
def extra(monkeypatch):
    """Let "auto" mean what it does for users who have the extra. Without it, skip."""
    if not sources.is_installed():
        pytest.skip("The extra `encoders` is not installed")
    monkeypatch.delenv("DISTSPARSE_ENCODER", raising=False)


@pytest.fixture
def encoded(extra, monkeypatch):
    """Every text and photo that reaches a real model in this process, as bytes."""
    from distsparse.features.pretrained import networks

    seen = []
    for network in (networks.TextNetwork, networks.PhotoNetwork):

        def encode(self, samples, plain=network.encode):
            seen.extend(np.asarray(sample).tobytes() for sample in samples if len(sample))
            return plain(self, samples)

        monkeypatch.setattr(network, "encode", encode)
    return seen


@pytest.fixture(scope="session")
def photos():
    """Cuttings of a pagoda and a flower. Each has a random tint, which misleads the pixels."""
    random, labels = np.random.default_rng(0), np.arange(24) % 2
    scenes = load_sample_images().images
    corners = [(130, 70), (110, 190)]
    cuttings = []
    for label in labels:
        top, left = corners[label] + random.integers(0, 70, 2)
        grey = scenes[label][top : top + 160 : 4, left : left + 160 : 4].mean(axis=2, keepdims=True)
        cuttings.append((0.6 * grey - 0.6 * grey.mean() + random.uniform(70, 180, 3)).clip(0, 255))
    return np.array(cuttings, np.uint8), labels


@pytest.fixture(scope="session")
def questions():
    """The last nine ask for things that no earlier one names."""
    rows = [
        (asking.format(things[place]), label)
        for place in range(4)
        for asking in ASKING
        for label, things in THINGS.items()
    ]
    return pd.DataFrame(rows, columns=["text", "label"])
