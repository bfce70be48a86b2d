"""The codings of a y with several columns. Each has one machine, and NaN marks an unknown row."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastsmo._training.codings import Binary, Classes, Coding, Decisions, Problems, Targets

CERTAIN = 700.0  # a logit that gives a probability of 0 or 1


class _Columns(Coding):
    def problems(self, targets: NDArray, weights: NDArray) -> Problems:
        return Problems.join([part.problems() for part in self.parts(targets, weights)])

    def groups(self, targets: NDArray) -> NDArray:
        return Coding().groups(targets)

    def scores(self, decisions: Decisions) -> Any:
        return decisions.exact().T.copy()

    def machine_names(self) -> list[str]:
        return [f"column {at}" for at in range(self.n_outputs)]


def known_rows(column: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """The column and the weights, with a weight of zero where it is unknown.

    Copies of known values fill the gaps, so that the column keeps its spread.
    """
    is_unknown, values = np.isnan(column), column.copy()
    values[is_unknown] = np.resize(column[~is_unknown], np.count_nonzero(is_unknown))
    return values, weights * ~is_unknown


@dataclass(frozen=True)
class Outputs(_Columns):
    """Regression on each column."""

    n_outputs: int

    def parts(self, targets: NDArray, weights: NDArray) -> list[Targets]:
        return [Targets(Coding(), *known_rows(column, weights)) for column in targets.T]


class Labels(_Columns, Classes):
    """Each column is 0 or 1. `class_weight` and `live` have a row for each."""

    n_classes = 1  # of support vectors, as a row has no one class

    @property
    def n_outputs(self) -> int:  # type: ignore[override]
        return len(self.live)

    @property
    def public_classes(self) -> NDArray:
        """The columns' numbers, as scikit-learn's one-vs-rest has them."""
        return np.arange(self.n_outputs)

    def parts(self, targets: NDArray, weights: NDArray) -> list[Targets]:
        columns = (known_rows(column, weights) for column in targets.T)
        return [
            Targets(self._binary(at), values.astype(np.intp), own)
            for at, (values, own) in enumerate(columns)
        ]

    def with_sigmoids(self, sigmoids: NDArray) -> Self:
        if len(sigmoids):  # a label that never varied has a constant machine, of ±1
            sigmoids = np.where(self.live.all(axis=1, keepdims=True), sigmoids, [CERTAIN, 0.0])
        return replace(self, sigmoids=sigmoids)

    def libsvm_signs(self) -> NDArray:
        return self._binary(0).libsvm_signs()

    def indices(self, decisions: Decisions) -> Any:
        if not self.has_probabilities:
            return (decisions.rough().T > 0).astype(np.intp)
        is_by_probability = [[self._binary(at).by_probability] for at in range(self.n_outputs)]
        slopes, offsets = np.where(is_by_probability, self.sigmoids, [1.0, 0.0]).T
        return (-offsets / slopes < decisions.exact().T).astype(np.intp)

    def _binary(self, column: int) -> Binary:
        return Binary.of(self.classes, self.class_weight[column], self.live[column])
