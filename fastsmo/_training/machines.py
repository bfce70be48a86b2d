"""Solved binary problems, reduced to what a model keeps of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._solvers.formulations import BOUNDARY_SHARE
from fastsmo._solvers.problem import Solutions

NO_STATES = np.zeros((0, 2))


class Machines(NamedTuple):
    """Each is f(x) = Σ coefficients[i] K(support[i], x) + intercept, over its own run of i."""

    support: NDArray
    coefficients: NDArray
    bounded: NDArray  # the support rows that are at a bound, in any machine
    n_vectors: NDArray  # from here on, for each machine
    intercepts: NDArray
    tol_scales: NDArray  # of its decision values
    gaps: NDArray
    objectives: NDArray
    n_steps: NDArray
    stops: NDArray
    sigmoids: NDArray  # the logit's slope and offset, once calibrated
    states: NDArray  # if they are kept: β and Kβ, for each problem's samples in turn
    history: NDArray  # only of the machine that took the most steps

    @classmethod
    def of(cls, solved: Solutions, *, keeps_states: bool = False) -> "Machines":
        stack, whole, n_machines = solved.stack, solved.stack.whole, len(solved.stack)
        coefficients = whole.per_sample(solved.beta)
        used = coefficients.nonzero()[0]
        ends = used.searchsorted(stack.starts)
        n_vectors, margins = ends[1:] - ends[:-1], solved.margins()
        slopes = solved.output / 2 - whole.target.reshape(-1, len(coefficients))
        states = np.column_stack([coefficients, solved.output]) if keeps_states else NO_STATES
        share = BOUNDARY_SHARE if whole.has_boundary else 1.0
        return cls(
            whole.samples[used],
            coefficients[used] / margins.repeat(n_vectors),
            whole.samples[np.abs(coefficients) == (whole.upper - whole.lower)[: len(coefficients)]],
            n_vectors,
            solved.biases.sum(axis=1) / (whole.n_groups * margins) + whole.offset,
            np.ones(n_machines) if whole.has_margin else stack.tol_scales / share,
            solved.gaps,
            stack.sums(solved.beta * slopes.ravel()) / margins**2,
            solved.n_steps,
            solved.stops,
            np.zeros((n_machines, 2)),
            states,
            solved.histories[solved.n_steps.argmax()],
        )

    @classmethod
    def constant(cls, intercepts: NDArray) -> "Machines":
        size, no_rows = len(intercepts), np.zeros(0, np.intp)
        counts, zeros = np.zeros(size, np.intp), np.zeros(size)
        figures = counts, intercepts, zeros + 1, zeros, zeros, counts, counts, np.zeros((size, 2))
        return cls(no_rows, np.zeros(0), no_rows, *figures, NO_STATES, np.zeros((1, 2)))

    @classmethod
    def join(cls, parts: Sequence["Machines"]) -> "Machines":
        if len(parts) == 1:
            return parts[0]
        *columns, _ = zip(*parts, strict=True)
        history = max(parts, key=lambda part: part.n_steps.max()).history
        return cls._make([*map(np.concatenate, columns), history])

    def matrix(self, labels: NDArray | None = None) -> tuple[NDArray, sp.csr_array]:
        """The rows that support any machine, sorted by any `labels`, and (machines, those rows)."""
        counts = np.bincount(self.support)
        support, column_of = counts.nonzero()[0], np.empty(len(counts), np.intp)
        if labels is not None:
            support = support[labels[support].argsort(kind="stable")]
        column_of[support] = np.arange(len(support))
        parts = self.coefficients.copy(), column_of[self.support], self.starts
        matrix = sp.csr_array(parts, (len(self.intercepts), len(support)))
        matrix.sort_indices()
        return support, matrix

    @property
    def starts(self) -> NDArray:
        """Of each machine's run, and the end of the last."""
        return np.concatenate([[0], self.n_vectors.cumsum()])
