"""The SRC family of classifiers."""

import logging
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from distsparse.coding import tuning
from distsparse.coding.atoms import Atoms
from distsparse.coding.dictionaries.shifted import ShiftedDictionary
from distsparse.coding.equal_rows import EqualRows
from distsparse.coding.held_out import hold_out, rejection_threshold
from distsparse.coding.l1.solver import Codes
from distsparse.coding.signal_tuning import choose_for_signals
from distsparse.coding.training import Training
from distsparse.coding.verdicts import Verdict
from distsparse.errors import InputError
from distsparse.estimators.base import ResidualClassifier
from distsparse.features.chain import FitData
from distsparse.features.encoding import Encoder
from distsparse.features.reductions import Method, Settled, fit_features, n_components_of
from distsparse.features.shapes import ImageShape
from distsparse.features.shifts import Radii, Shifts
from distsparse.features.steps.images import Deskew
from distsparse.kernels.memory import memory_limit
from distsparse.samples.blocks import dense, read_flat, row_peaks
from distsparse.samples.types import Samples
from distsparse.settings import Auto, Count, Range, Seed, Share, validated

if TYPE_CHECKING:
    import dask.array

logger = logging.getLogger(__name__)

_MEMORY_SHARE = 0.4  # A dictionary larger than this share of the machine is regenerated.


@dataclass(eq=False, repr=False)
class SparseSettings:
    """The parameters of `SparseRepresentationClassifier`, which documents them."""

    penalty: Annotated[float, Range(0)] | Auto = "auto"
    constraint: Literal["auto", "none", "affine", "per-shift"] = "auto"
    shifts: Radii | Auto = "auto"
    n_components: Count | Auto | None = "auto"
    image_shape: ImageShape = None
    normalize: Literal["auto", "unit"] | None = "auto"
    _: KW_ONLY
    reduction: Method | None = None
    standardize: bool | Auto = "auto"
    whiten: bool | Auto = "auto"
    equalize: bool | Auto = "auto"
    deskew: bool | Auto = "auto"
    occlusion: bool = False
    companions: Auto | None = "auto"
    encoder: Encoder = "auto"
    reject: Share | None = None
    n_jobs: int | None = None
    random_state: Seed = 0


class SparseRepresentationClassifier(SparseSettings, ResidualClassifier):
    """Classify by sparse, affine-constrained codes over the training samples and their shifts.

    A query's code x minimises ½‖query − x·atoms‖² + penalty·‖x‖₁, or with `penalty=0`, ‖x‖₁ subject
    to x·atoms = query. Its class is the one whose atoms alone leave the least residual.
    What is left at "auto" is chosen from the training data, by leave-one-out.

    Parameters
    ----------
    penalty : float or "auto"
    constraint : "none", "affine", "per-shift" or "auto"
        "affine" makes all coefficients sum to 1. "per-shift" makes the unshifted atoms sum to 1,
        and those of every other shift to 0. "auto" is "affine".
    shifts : int, "all", one of those for each axis, "columns" or "auto"
        The radius of the circular shifts. "auto" is 1 where the samples have a shape, or up to 3
        for a few large images, and 0 with occlusion or an eigenmap. For signals it is chosen from
        0 up to "all", and long or many signals are shifted in steps of `choices_["shift_step"]`.
    n_components : int, None or "auto"
        The principal components to keep. None keeps the raw values.
    reduction : "pca", "mds", "eigenmaps" or "rs", optional
        Find the components in this way; see `Reduction`, whose sizes stand in for None.
    image_shape : tuple of int, optional
        The axes that shift: one for signals, three for volumes. Any further axes are channels.
        Input of shape (samples, height, width) needs none. Signals may have gaps (NaN) and be
        padded with NaN, or come as a list of arrays of unequal lengths.
    normalize : "auto" (default), "unit" or None
        "unit" centres the features and scales each sample to unit length. "auto" first appends a
        constant, which tells apart samples that differ only in length. None does nothing.
    standardize, whiten, equalize, deskew : bool or "auto"
        Scale each feature to unit variance; scale each component likewise; equalise each image's
        histogram; centre and straighten each image. "auto" is False unless `normalize` is "auto".
    occlusion : bool, default False
        Minimise ‖x‖₁ + ‖e‖₁ subject to x·atoms + e = query on the raw values, and classify what is
        left without the sparse error e. Then "auto" means no shifts, no sums and no tuning.
    companions : "auto" (default) or None
        Let ridge regression, two kernels and trees vote beside the code, as far as they predict
        held-out samples. There are none unless `normalize` is "auto", nor with occlusion. For
        signals, ridge regression alone votes, on random convolutions.
    encoder : "auto" (default), None, a model's name on the hub, or a folder
        The pretrained model that makes vectors of free text or photos. If the extra `encoders` is
        installed, "auto" uses one for text, and for colour photos unless their pixels predict
        held-out samples better. It needs `normalize="auto"`, and no setting that is for pixels.
    reject : float, optional
        Reject queries below the concentration that this share of known-class samples falls under.
    n_jobs : int, default all cores
    random_state : int, RandomState or Generator, default 0

    Attributes
    ----------
    classes_ : array of shape (classes,)
    choices_ : dict
        The value taken for each parameter that was "auto", and the votes under "weights".
    shifts_ : array of shape (shifts, axes)
        Atom `sample * len(shifts_) + shift` is that training sample under that shift.
    expected_error_ : float
        The share of answers that is expected to be wrong, judged from held-out samples.
    n_atoms_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from distsparse import SparseRepresentationClassifier
    >>> digits = load_digits()
    >>> model = SparseRepresentationClassifier().fit(digits.images[:200], digits.target[:200])
    >>> model.predict(digits.images[256:259]).tolist()
    [0, 1, 2]
    >>> model.choices_["shifts"], model.n_atoms_
    (1, 1800)
    """

    record = SparseSettings
    atoms_: Atoms

    def encode(self, X: Samples | ArrayLike) -> Codes:
        """Each query's code over the atoms, with its duality gap and status.

        Parameters
        ----------
        X : array of shape (queries, ...)

        Returns
        -------
        Codes
        """
        queries = self._validate_queries(X)
        return self._verdict(self._features(queries)).codes

    def coefficient_tensors(self, codes: Codes, query: int) -> np.ndarray:
        """One query's coefficients, laid out as the β of the tensor paper's equation 15.

        Parameters
        ----------
        codes : Codes
        query : int
            Its row in `codes`.

        Returns
        -------
        array of shape (training samples, *image_shape)
        """
        code = codes.coef[[query]]
        samples, vectors = self.describe_atoms(code.indices)
        tensors = np.zeros((len(self.training_.classes), *self.training_.shape))
        tensors[(samples, *vectors.T)] = code.data
        return tensors

    def error_images(self, X: Samples | ArrayLike) -> np.ndarray:
        """With `occlusion`, each query's sparse error e.

        Parameters
        ----------
        X : array of shape (queries, ...)

        Returns
        -------
        array in the queries' own shape and units
        """
        if not self.occlusion:
            raise InputError("Error images need a classifier fitted with `occlusion=True`.")
        queries = self._validate_queries(X)
        values = dense(read_flat(queries, slice(None))).astype(float)
        cleaned = self.atoms_.reconstruct(self._verdict(self._features(queries)).codes.coef)
        peaks = row_peaks(values).clip(min=1e-300)[:, None]  # Squares might not be finite.
        errors = values - cleaned * np.linalg.norm(values / peaks, axis=1, keepdims=True) * peaks
        return errors.reshape(queries.shape)

    def dictionary(self) -> dask.array.Array:
        """The features of every shift of every training sample.

        Returns
        -------
        lazy Dask array of shape (atoms, features)
        """
        import dask.array

        shifted = self.atoms_.shifted
        shared, blocks = dask.delayed(shifted, traverse=False), []
        for rows in shifted.block_rows():
            shape = ((rows.stop - rows.start) * len(self.shifts_), shifted.n_features)
            blocks.append(dask.array.from_delayed(shared.atoms_of(rows), shape, shifted.dtype))
        return dask.array.concatenate(blocks)

    def restore(self, classes: np.ndarray, training: Training) -> Self:
        self.atoms_ = self._atoms(training)
        self.shifts_, self.n_atoms_ = (
            self.atoms_.shifted.shifts.vectors,
            self.atoms_.shifted.n_atoms,
        )
        return super().restore(classes, training)

    def wanted_encoder(self) -> Encoder:
        settings = vars(validated(self.record, vars(self) | {"random_state": 0}))
        names = ("shifts", "equalize", "deskew", "occlusion")
        for_pixels = [name for name in names if settings[name] not in ("auto", False)]
        if self.encoder == "auto":
            return "auto" if self._is_default(settings) and not for_pixels else None
        if self.encoder is not None and for_pixels:
            raise InputError(
                f"`{for_pixels[0]}` works on pixels, which an encoder does not keep. Leave out "
                "that or `encoder`."
            )
        return self.encoder

    def _is_default(self, settings: dict[str, Any]) -> bool:
        return settings["normalize"] == "auto" and not settings["occlusion"]

    def _learn(self, data: FitData, start: Training) -> Training:
        plain = tuning.untuned() | _plain_problem(start.settings, data.shape)
        asked = [name for name in plain if start.settings.get(name, "auto") == "auto"]
        given = {name: value for name, value in start.settings.items() if name not in asked}
        _refuse_conflicts(given, data)
        are_signals = len(data.shape) == 1 and start.is_default and not given["reduction"]
        if given["occlusion"]:
            settings = plain | given | {"normalize": "unit"}
        elif are_signals:
            settings = plain | dict(choose_for_signals(start, given, self._atoms, self.n_jobs))
        else:
            chosen = tuning.choose(data, start.classes, given, self.n_jobs)
            settings = plain | dict(chosen)
        if given["reduction"] == "eigenmaps":  # The search counted principal components.
            settings["n_components"] = given.get("n_components")
        training = replace(start, chain=fit_features(data, settings), settings=settings)
        settings["n_components"] = n_components_of(training.chain)
        if "shifts" in asked and settings["shifts"] and settings["robust"] and not are_signals:
            settings["shifts"] = tuning.shift_radius(
                lambda radius: self._atoms(training, shifts=radius), self.n_jobs
            )
        # A step that has no parameter is news only where it was tried.
        told = [name for name in asked if name in start.settings or settings[name] or are_signals]
        choices = start.choices | {name: settings[name] for name in told}
        if settings.get("shift_step", 1) != 1:
            choices["shift_step"] = settings["shift_step"]
        equal = EqualRows.among(data.samples, start.classes) if training.is_default else None
        training = replace(training, choices=choices, extras={"equal_rows": equal and vars(equal)})
        if not settings["reject"]:
            return training
        if np.bincount(training.classes).max() < 2:
            raise InputError("`reject` needs a class with at least two training samples.")
        threshold = rejection_threshold(training, self._atoms, self.n_jobs)
        logger.info("Rejecting queries with a concentration below %.3g.", threshold)
        return replace(training, threshold=threshold)

    def _atoms(self, training: Training, **changes: object) -> Atoms:
        settings: Settled = training.settings | changes
        # Rounding to float32 would give an equality problem directions that the data lacks.
        may_round = settings["normalize"] and (settings["penalty"] or settings["occlusion"])
        shifted = ShiftedDictionary(
            samples=training.numbers,
            chain=training.chain,
            shifts=Shifts.within(settings["shifts"], training.shape, settings.get("shift_step", 1)),
            group_by_shift=settings["constraint"] == "per-shift",
            dtype=np.float32 if may_round else np.float64,
            n_jobs=self.n_jobs,
        )
        return Atoms(
            shifted=shifted,
            classes=training.equal_rows.voted if training.equal_rows else training.classes,
            n_classes=training.n_classes,
            penalty=settings["penalty"],
            sums=None if settings["constraint"] == "none" else np.eye(1, shifted.n_groups)[0],
            occlusion=settings["occlusion"],
            memory=_MEMORY_SHARE * memory_limit(),
        )

    def _verdict(self, features: np.ndarray) -> Verdict:
        return self.atoms_.explain(features, self.n_jobs)

    def _held_out(self) -> tuple[np.ndarray, np.ndarray]:
        return hold_out(self.training_, self.atoms_, self._atoms, self.n_jobs)[:2]


def _plain_problem(settings: Settled, shape: tuple[int, ...]) -> dict[str, Any]:
    """The shifts and the sums where neither is given."""
    # An eigenmap would put a shifted sample among its neighbours, whatever their class.
    may_shift = bool(shape) and not settings["occlusion"] and settings["reduction"] != "eigenmaps"
    return {"shifts": int(may_shift), "constraint": "none" if settings["occlusion"] else "affine"}


def _refuse_conflicts(given: Settled, data: FitData) -> None:
    Shifts.within(given.get("shifts", 0), data.shape)
    if given.get("deskew") and not Deskew().suits(data):
        raise InputError(
            "`deskew` needs images of one channel. Give `image_shape`, or leave it off."
        )
    clashes = [name for name in (*tuning.untuned(), "reduction") if given.get(name)]
    clashes += ["constraint"] * (given.get("constraint", "none") != "none")
    if given["occlusion"] and clashes:
        raise InputError(
            "`occlusion` codes the raw values exactly and with no sums, so it takes no "
            f"`{'` or `'.join(clashes)}`."
        )
