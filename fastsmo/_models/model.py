"""A fitted kernel model: plain arrays, and the decision values that they give."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._models.machines import Machines
from fastsmo._models.weights import LinearWeights
from fastsmo._solvers.expansion import Expansion
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.matrix import MOST_FEATURES, Matrix, with_width
from fastsmo._solvers.workers import Workers


class Trained(NamedTuple):
    """Machines, and what they were trained on."""

    X: Matrix
    kernel: Kernel | None
    layout: Layout | None
    targets: NDArray
    weights: NDArray
    machines: Machines


@dataclass(frozen=True)
class KernelModel:
    """Machine m gives Σ coefficients[m, i] K(vectors[i], x) + intercept[m]."""

    kernel: Kernel | None  # None: rows hold the kernel's values with all the training rows
    support: NDArray  # the vectors' rows in the training set
    labels: NDArray  # their classes, rising; all zero if there are no classes
    vectors: Matrix
    coefficients: sp.csr_array
    intercept: NDArray
    tol: float  # decision values are within a quarter of this
    origin: sp.csr_array | None = None  # one row, from which a linear kernel's vectors are measured

    @classmethod
    def of(cls, trained: Trained, labels: NDArray, tol: float) -> "KernelModel":
        """The machines over the rows that support any of them."""
        X, kernel, layout, machines = trained.X, trained.kernel, trained.layout, trained.machines
        support = np.bincount(machines.support, minlength=len(labels)).nonzero()[0]
        support = support[labels[support].argsort(kind="stable")]
        column_of = np.empty(len(labels), np.intp)
        column_of[support] = np.arange(len(support))
        intercept = machines.intercepts.copy()
        parts = machines.coefficients.copy(), column_of[machines.support], machines.starts
        coefficients = sp.csr_array(parts, (len(intercept), len(support)))
        coefficients.sort_indices()
        vectors = np.zeros((0, 0)) if kernel is None else X[support].astype(float, copy=False)
        tol *= float(machines.tol_scales.min())
        model = cls(kernel, support, labels[support], vectors, coefficients, intercept, tol)
        return model.about(layout.origin_row()) if kernel and layout and kernel.centred else model

    def about(self, origin: sp.csr_array) -> "KernelModel":
        """This linear model, which was fitted on rows less `origin`, for the rows themselves."""
        if origin.nnz == 0:
            return self
        model = replace(self, origin=origin, intercept=self.intercept.copy())
        model.intercept[:] -= model.weights_at(origin)
        return model

    def weights_at(self, row: sp.csr_array) -> NDArray:
        return self._linear.scores(row)[0]

    @property
    def is_linear(self) -> bool:
        return self.kernel is not None and self.kernel.name == "linear"

    @property
    def coef(self) -> Matrix:
        """The linear kernel's weights: (machines, features), sparse if the vectors are."""
        return self._linear.coef()

    def decide(self, X: Matrix, workers: Workers, *, signs_only: bool = False) -> NDArray:
        """(machines, rows). With `signs_only`, a value far from zero may be less exact."""
        if self.kernel is None and len(self.intercept) == 1:  # one pass beats gathering columns
            sums = np.einsum("ij,j->i", X[:, : len(self._by_row)], self._by_row)[None]
        elif self.kernel is None:
            sums = self.coefficients @ X[:, self.support].T
        elif self.is_linear:
            sums = self._linear.scores(X).T
        else:
            sums = self.expansion.sums(X, workers, -self.intercept if signs_only else None)
        return finite(sums + self.intercept[:, None])

    def decide_chosen(self, X: Matrix, machines: NDArray, workers: Workers) -> NDArray:
        """For each row, the value of its own machine. Only for a built-in, non-linear kernel."""
        return finite(self.expansion.chosen_sums(X, machines, workers) + self.intercept[machines])

    @cached_property
    def expansion(self) -> Expansion:
        assert self.kernel is not None
        return Expansion(self.kernel, self.vectors, self.coefficients, self.tol / 4)

    @cached_property
    def widest(self) -> "KernelModel":
        """The same model for rows with all the features that there can be. It must be sparse."""
        return replace(self, vectors=with_width(self.vectors, MOST_FEATURES))

    @cached_property
    def _by_row(self) -> NDArray:
        """One machine's coefficient for each training row, up to its last vector."""
        return np.bincount(self.support, self.coefficients.toarray()[0])

    @cached_property
    def _linear(self) -> LinearWeights:
        return LinearWeights(self.coefficients, self.vectors, self.origin)


def finite(values: NDArray) -> NDArray:
    if not np.isfinite(values).all():
        raise ValueError(
            "The decision values of these rows overflow. Scale them like the training rows."
        )
    return values
