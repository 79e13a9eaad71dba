"""Signals whose classes are known by construction, and the files that hold them."""

import numpy as np


def pulses(count, length=60, seed=0, anywhere=True):
    """A bump, a step and a double bump, each at a random time or all at one."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 3
    time = (np.arange(length) - length / 2) / (length / 20)
    bump = np.exp(-(time**2))
    shapes = np.array([bump, np.tanh(3 * time) * bump**0.3, abs(time) * bump**0.5])
    moves = random.integers(length, size=count) * anywhere
    signals = [np.roll(shapes[label], move) for label, move in zip(labels, moves, strict=True)]
    return np.array(signals) + 0.03 * random.standard_normal((count, length)), labels


def waves(count, seed=0, longest=60):
    """Signals of two channels and unequal lengths, with gaps. The second channel's period tells."""
    random, labels, signals = np.random.default_rng(seed), np.arange(count) % 2, []
    for row, label in enumerate(labels):
        time = np.arange(random.integers(25, longest) if row else longest)
        wave = np.sin(2 * np.pi * (time / (6 + 3 * label) + random.random()))
        signal = np.column_stack([100 * random.standard_normal(len(time)), wave])
        signal[random.integers(1, len(time) - 1, 2), 1] = np.nan
        signals.append(signal)
    return signals, labels


def padded(signals, length=60):
    return np.array([np.r_[s, np.full((length - len(s), *s.shape[1:]), np.nan)] for s in signals])


def write_ts(path, signals, labels):
    lines = ["@problemName made", "@equalLength false", "@classLabel true", "@data"]
    for signal, label in zip(signals, labels, strict=True):
        channels = [",".join(map(str, each)) for each in signal.reshape(len(signal), -1).T]
        lines.append(":".join([*channels, str(label)]).replace("nan", "?"))
    path.write_text("\n".join(lines) + "\n")
    return path
