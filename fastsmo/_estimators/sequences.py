"""SequenceSVC."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from fastsmo._docstrings import documented
from fastsmo._estimators import validation
from fastsmo._estimators.state import FORMAT, check_format
from fastsmo._estimators.structured import StructuredBase, check_examples
from fastsmo._matrix import MOST_FEATURES, Matrix
from fastsmo._threads import Workers, serial_blas
from fastsmo._training.structures import ChainDecoder, split_chains

STORED = {
    name: f"{name}_" for name in ("classes", "coef", "transitions", "objective", "duality_gap")
}
STORED |= {
    "n_iter": "n_iter_",
    "n_features": "n_features_in_",
    "feature_names": "feature_names_in_",
}


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class SequenceSVC(StructuredBase):
    """Labels each position of a sequence, from its features and its neighbours' labels.

    It is the structured SVM of a linear chain, whose loss counts the positions that are wrong.

    Parameters
    ----------
    {structured}
    {n_jobs}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (n_classes, n_features)
        Each label's weights.
    transitions_ : ndarray of shape (n_classes, n_classes)
        The score of the row's label when the column's comes next. It is learned as the sum of a
        weight for the pair and one for each of its two labels.
    {structured_fit}

    Examples
    --------
    >>> from fastsmo import SequenceSVC
    >>> model = SequenceSVC().fit([[[1], [0]], [[-1], [0]]], [["a", "a"], ["b", "b"]])
    >>> model.predict([[[-1], [0], [0]]])[0].tolist()
    ['b', 'b', 'b']
    """

    C: float = field(default=1.0, kw_only=False)
    n_jobs: int | None = None
    if TYPE_CHECKING:
        coef_: NDArray = field(init=False)
        transitions_: NDArray = field(init=False)

    def fit(self, X: Sequence, y: Sequence, sample_weight: ArrayLike | None = None) -> Self:
        """Train the model.

        Parameters
        ----------
        X : list of arrays or sparse matrices, each of shape (length, n_features)
        y : list of arrays, each of shape (length,)
        sample_weight : array-like of shape (n_sequences,), default=None
            Scales each sequence's cost.

        Returns
        -------
        self
        """
        self.check_parameters()
        with validation.all_or_nothing(self), Workers(self.n_jobs) as workers, serial_blas():
            X, y = check_examples(X, y)
            guess = None
            if self.warm_start and hasattr(self, "coef_"):
                parts = self.coef_.T, self.transitions_, np.zeros((2, len(self.coef_)))
                guess = np.vstack(parts).ravel()
            rows, starts = self._rows(X, reset=True)
            weights = validation.check_weights(sample_weight, len(X))
            self.classes_, labels = validation.find_classes(self._labels(y, starts))
            n_features, n_classes = rows.shape[1], len(self.classes_)
            if (n_features + n_classes) * n_classes > MOST_FEATURES:
                raise ValueError(
                    f"{n_features} features for each of {n_classes} labels are past the limit of "
                    f"{MOST_FEATURES} weights."
                )
            decoder = ChainDecoder(rows, starts, labels)
            solution = self._solve(decoder, weights, (rows, starts, labels), guess, workers)
            emissions, self.transitions_ = decoder.split(solution)
            self.coef_ = emissions.copy().T  # prediction reads it by features,
        return self

    def predict(self, X: Sequence) -> list[NDArray]:
        """The best labels for each sequence of X."""
        labels, starts = self._decode(list(X))
        return np.split(labels, starts[1:-1])[: len(starts) - 1]

    def score(self, X: Sequence, y: Sequence, sample_weight: ArrayLike | None = None) -> float:
        """The share of all the positions that are predicted right."""
        X, y = check_examples(X, y)
        (labels, starts), weights = self._decode(X), validation.check_weights(sample_weight, len(X))
        truth = self._labels(y, starts)
        return float(accuracy_score(truth, labels, sample_weight=weights.repeat(np.diff(starts))))

    def _decode(self, X: list) -> tuple[NDArray, NDArray]:
        check_is_fitted(self)
        if not any(map(_length, X)):
            return self.classes_[:0], np.zeros(len(X) + 1, np.intp)
        (rows, starts), weights = self._rows(X, reset=False), (self.coef_.T, self.transitions_)
        with Workers(self.n_jobs) as workers, serial_blas():
            runs = split_chains(rows, starts, len(self.classes_))
            return self.classes_[
                np.concatenate(workers.map(lambda run: run.decode(*weights), runs))
            ], starts

    def _rows(self, X: list, *, reset: bool) -> tuple[Matrix, NDArray]:
        """All the positions, end to end, and where each sequence starts."""
        lengths = [*map(_length, X)]
        parts = {
            at: x if hasattr(x, "shape") else np.asarray(x) for at, x in enumerate(X) if lengths[at]
        }
        if not parts:
            raise ValueError("Every sequence of X is empty.")
        first: Any = next(iter(parts.values()))
        for at, x in parts.items():
            if x.ndim != 2 or x.shape[1:] != first.shape[1:]:
                raise ValueError(
                    f"Sequence {at} has shape {x.shape}, but each needs a row for each position, "
                    f"and the same number of features. The first has shape {first.shape}."
                )
            if [*getattr(x, "columns", ())] != [*getattr(first, "columns", ())]:
                raise ValueError(f"Sequence {at} does not have the columns of the first.")
        if any(map(sp.issparse, parts.values())):
            rows = sp.vstack(
                [x if sp.issparse(x) else sp.csr_array(x) for x in parts.values()], "csr"
            )
        else:
            rows = np.concatenate([*parts.values()])
            rows = type(first)(rows, columns=first.columns) if hasattr(first, "iloc") else rows
        return validation.check_rows(self, rows, reset=reset), np.cumsum([0, *lengths])

    def _labels(self, y: list, starts: NDArray) -> NDArray:
        for at, (labels, length) in enumerate(zip(y, np.diff(starts).tolist(), strict=True)):
            if (n_labels := _length(labels)) != length:
                raise ValueError(f"Sequence {at} has {length} positions, but {n_labels} labels.")
        arrays = [np.asarray(list(own) if isinstance(own, str) else own) for own in y if len(own)]
        if len({own.dtype.kind in "biuf" for own in arrays}) > 1:
            raise ValueError("Unknown label type: y has missing labels, or mixes types.")
        return validation.check_targets(self, np.concatenate(arrays), starts[-1], None)

    def __getstate__(self) -> dict[str, Any]:
        own, params = super().__getstate__(), self.get_params()
        fitted = {
            name: own.pop(attribute) for name, attribute in STORED.items() if attribute in own
        }
        other = {name: value for name, value in own.items() if name not in params}
        return {"format": FORMAT, "params": params, "fitted": fitted, "other": other}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        check_format(stored["format"])
        self.__init__(**stored["params"])  # type: ignore[misc]
        self.__dict__.update({STORED[k]: v for k, v in stored["fitted"].items()}, **stored["other"])


def _length(sequence: Any) -> int:
    try:
        return sequence.shape[0] if sp.issparse(sequence) else len(sequence)
    except TypeError:
        raise ValueError(
            f"X and y must be lists of sequences, but one holds {sequence!r}."
        ) from None
