"""A pixel's features from its surroundings: components of its bands, smoothed up to the edges."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import linalg

from distsparse.features.chain import Chain, FitData, Step
from distsparse.features.moments import moments
from distsparse.features.steps.guards import Fence
from distsparse.features.steps.linear import Linear
from distsparse.kernels.compiled import kernel
from distsparse.samples.blocks import dense
from distsparse.samples.types import Block

MOST_LEVELS = 4

_COMPONENTS = 48
_NOISE_FLOOR = 1e-3  # Of a band's variance, so that a band without noise does not drown the rest.
_EDGE = 3.0  # A neighbour at this many times the median squared distance has the weight 1/e.
_DETAIL = 0.2  # So much of a lightly smoothed copy is kept, which tells thin features apart.


@dataclass(frozen=True, eq=False, kw_only=True)
class Context(Step):
    """An edge-avoiding à trous wavelet filter, over a scene's least noisy components.

    Each pass averages a pixel with those of its eight neighbours that resemble it. The gap to the
    neighbours doubles `levels` − 1 times, and then halves again, which removes the pattern that
    wide gaps leave. With no levels, the features are the bands themselves.

    A tile is an array of (y, x, band), in which NaN is no data.
    """

    name = "context"
    tuned = False
    n_bands: int = 0
    band_names: Sequence[str] = ()
    used: np.ndarray | None = None  # The bands that hold any data. None stands for all.
    levels: int = 0
    components: Chain = field(default_factory=Chain)
    guide: np.ndarray = field(default_factory=lambda: np.zeros(0))  # Their weights in a distance.
    edges: np.ndarray = field(default_factory=lambda: np.zeros(0))  # A squared distance per pass.
    trust: float = 1.0  # The accuracy on a field without labels, over that beside a label.

    @property
    def gaps(self) -> list[int]:
        rising = [2**level for level in range(self.levels)]
        return rising + rising[-2::-1]

    @property
    def margin(self) -> int:
        """How far away a pixel can be and still count."""
        return sum(self.gaps)

    @property
    def n_features(self) -> int:
        if self.levels:
            return len(self.guide)
        return self.n_bands if self.used is None else len(self.used)

    @property
    def choices(self) -> dict[str, float]:
        return {"context_radius": self.margin, "field_trust": round(self.trust, 3)}

    def doubted(self, confidence: np.ndarray, n_classes: int) -> np.ndarray:
        """Confidence is learnt from pixels beside labelled ones. This is what holds elsewhere."""
        return np.maximum(self.trust * confidence, np.minimum(confidence, 1 / n_classes))

    def transform(self, block: Block) -> np.ndarray:
        """The features of pixels that have no neighbours."""
        pixels = dense(block) if self.used is None else dense(block)[:, self.used]
        has_data = np.isfinite(pixels).all(axis=1)
        features = np.full((len(pixels), self.n_features), np.nan, np.float32)
        features[has_data] = self.components.transform(pixels[has_data])
        return features

    def of_tile(self, tile: np.ndarray) -> np.ndarray:
        """The features of a tile. Those within `margin` of a cut differ from the whole scene's."""
        smooth = detail = self._components_of(tile)
        for number, (gap, edge) in enumerate(zip(self.gaps, self.edges, strict=True)):
            smooth = _average(smooth, self.guide, gap, edge)
            detail = smooth if number < 2 else detail
        return smooth + np.float32(_DETAIL) * (detail - smooth)

    def candidates(self, tiles: Sequence[np.ndarray], seed: int) -> list[Self]:
        """The step with each number of levels from 0 up, fitted to some tiles of a scene."""
        has_data = np.any([np.isfinite(tile).any(axis=(0, 1)) for tile in tiles], axis=0)
        plain = replace(self, used=None if has_data.all() else np.flatnonzero(has_data))
        bands = [plain._components_of(tile) for tile in tiles]
        if not (found := _least_noisy_components(bands, seed)):
            return [plain]
        fitted = replace(plain, components=found[0], guide=found[1], levels=1)
        points = [fitted._components_of(tile) for tile in tiles]
        levels = range(1, MOST_LEVELS + 1)
        return [plain, *(replace(fitted, levels=each)._with_edges(points) for each in levels)]

    def _components_of(self, tile: np.ndarray) -> np.ndarray:
        return self.transform(tile.reshape(-1, self.n_bands)).reshape(*tile.shape[:2], -1)

    def _with_edges(self, tiles: Sequence[np.ndarray]) -> Self:
        """What counts as an edge is fixed here, so that it is the same in every tile."""
        edges = []
        for gap in self.gaps:
            distances = np.square(_differences(tiles, gap)) @ self.guide
            edges.append(max(_EDGE * np.median(distances) if len(distances) else 0, 1e-12))
            tiles = [_average(tile, self.guide, gap, edges[-1]) for tile in tiles]
        return replace(self, edges=np.array(edges, np.float32))


def _least_noisy_components(
    tiles: Sequence[np.ndarray], seed: int
) -> tuple[Chain, np.ndarray] | None:
    """The minimum noise fraction transform, half whitened, and the weights that undo the whitening.

    Noise is what differs between adjacent pixels. None says that the tiles hold too little to tell.
    """
    pixels = _with_data(np.concatenate([tile.reshape(-1, tile.shape[2]) for tile in tiles]))
    if not len(pixels):
        return None
    fence = Fence(robust=True, per_column=True).fit(FitData(pixels, seed=seed))
    pixels, tiles = fence.for_fitting(pixels), [_drawn_in(tile, fence) for tile in tiles]
    found, differences = moments(lambda: [pixels]), _differences(tiles, 1)
    if not (len(differences) and (gains := found.standard_gains).any()):
        return None
    total = np.atleast_2d(np.cov((pixels - found.mean) * gains, rowvar=False))
    noise = (differences * gains).T @ (differences * gains) / (2 * len(differences))
    ratios, axes = linalg.eigh(total, noise + _NOISE_FLOOR * np.eye(len(noise)))
    size = min(_COMPONENTS, np.count_nonzero(ratios > _NOISE_FLOOR * min(ratios[-1], 1)))
    ratios, axes = ratios[::-1][:size], axes[:, ::-1][:, :size]
    projection = gains[:, None] * axes * ratios**-0.25
    linear = Linear(mean=found.mean, gains=gains, projection=projection, rough=True)
    return Chain((fence, linear)), np.sqrt(ratios, dtype=np.float32)


def _drawn_in(tile: np.ndarray, fence: Fence) -> np.ndarray:
    has_data, drawn = np.isfinite(tile[..., 0]), tile.copy()
    drawn[has_data] = fence.for_fitting(tile[has_data])
    return drawn


def _differences(tiles: Sequence[np.ndarray], gap: int) -> np.ndarray:
    """Those between pixels with data that lie `gap` apart, down and across."""
    pairs = [turned[gap:] - turned[:-gap] for t in tiles for turned in (t, t.swapaxes(0, 1))]
    return _with_data(np.concatenate([each.reshape(-1, each.shape[2]) for each in pairs]))


def _with_data(pixels: np.ndarray) -> np.ndarray:
    return pixels[np.isfinite(pixels[:, 0])]


@kernel
def _average(tile: np.ndarray, guide: np.ndarray, gap: int, edge: float) -> np.ndarray:
    """One pass. A pixel without data stays so, and counts for none of its neighbours."""
    height, width, depth = tile.shape
    smooth, sharpness = tile.copy(), np.float32(1 / edge)
    for y in range(height):
        for x in range(width):
            own, mean, total = tile[y, x], smooth[y, x], np.float32(1)
            for other_y in range(y - gap, y + gap + 1, gap):
                for other_x in range(x - gap, x + gap + 1, gap):
                    is_inside = 0 <= other_y < height and 0 <= other_x < width
                    if not is_inside or (other_y == y and other_x == x):
                        continue
                    other, distance = tile[other_y, other_x], np.float32(0)
                    for k in range(depth):
                        distance += guide[k] * (own[k] - other[k]) ** 2
                    weight = np.exp(-sharpness * distance)
                    if weight > 1e-6:  # This is false for NaN.
                        total += weight
                        for k in range(depth):
                            mean[k] += weight * other[k]
            for k in range(depth):
                mean[k] /= total
    return smooth
