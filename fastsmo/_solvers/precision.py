"""float32 as a means: when it may be used, and the float64 check that keeps the answer exact."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.selection import BOTTOM, TOP, Variables, find_clearance, find_extremes
from fastsmo._solvers.gram import ComputedGram, Gram
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.matrix import Matrix, spread_evenly
from fastsmo._solvers.problem import Problem, middles
from fastsmo._solvers.workers import Workers

SMALL = 1024  # rows; up to here float32 gains too little, and all is float64
COARSEST_SINGLE = 1e-4  # the relative error of a typical entry, beyond which corrections crawl
SINGLE_RANGE = 1e12  # kernel values within this factor of 1 have squares that float32 holds
DOUBLE_RANGE = 1e145  # the same for float64, for the root of a kernel value
TIGHTEST_SINGLE_TOL = 1e-6  # a tighter `tol` takes more rounds of correction than float32 saves


def choose_gram(
    X: Matrix, layout: Layout, kernel: Kernel, tol: float, workers: Workers
) -> ComputedGram:
    """The kernel matrix in the lowest precision that can lead to an exact answer."""
    if X.shape[0] > SMALL and tol >= TIGHTEST_SINGLE_TOL:
        gram = ComputedGram(X, layout, kernel, np.float32, workers)
        if suits_single(gram.sizes, gram.units):
            return gram
        del gram
    return checked(ComputedGram(X, layout, kernel, np.float64, workers))


def checked(gram: Any) -> Any:
    if not (gram.sizes.max() < DOUBLE_RANGE and gram.units.max() < DOUBLE_RANGE**2):
        raise overflow_error(gram.kernel)
    return gram


def suits_single(sizes: NDArray, units: NDArray) -> bool:
    probe = spread_evenly(len(sizes), 101)
    size, unit = np.sort(sizes[probe])[len(probe) // 2], np.sort(units[probe])[len(probe) // 2]
    return bool(
        size**2 > 1 / SINGLE_RANGE
        and sizes.max() < np.sqrt(SINGLE_RANGE)
        and units.max() < SINGLE_RANGE
        and unit / size < COARSEST_SINGLE
    )


def overflow_error(kernel: Kernel) -> ValueError:
    remedy = "lower gamma or degree" if kernel.name == "poly" else "lower gamma"
    return ValueError(
        f"The dual coefficients or intercepts are not finite: the {kernel.name} kernel overflows "
        f"on this data. Scale the features{'' if kernel.name == 'linear' else ', or ' + remedy}."
    )


def error_norm(coefficients: NDArray, sizes: NDArray, units: NDArray) -> float:
    """How many times an entry's error a weighted sum of entries is off by.

    Errors are independent, except that copies of a row repeat theirs. Copies have equal units.
    """
    terms = coefficients * sizes
    order = np.argsort(units)
    kinds = units[order].searchsorted(units[order])
    together = np.bincount(kinds, terms[order])
    return float(np.sqrt(max(np.square(terms).sum(), np.square(together).sum())))


class Verifier:
    """Bounds the rounding in each output, and recomputes those that could hide a violation."""

    def __init__(self, gram: Gram, problem: Problem, variables: Variables) -> None:
        self.gram, self.problem, self.variables = gram, problem, variables
        self.sizes, self.units = gram.sizes[problem.samples], gram.units[problem.samples]
        self.doubt = np.zeros(len(problem.samples) if gram.dtype != np.float64 else 1)
        self._seen_coefficients = self._seen_output = self.doubt.copy()

    def noise(self, free: NDArray) -> float:
        """The rounding in the outputs of the variables `free`, as far as it has gone unchecked."""
        members = free % len(self.problem.samples)
        change = self.problem.per_sample(self.variables.beta) - self._seen_coefficients
        if len(members) == 0:
            return 0.0
        # A typical row's: the others must not be solved as roughly as an outlier has to be.
        unit = np.sort(self.units[members])[len(members) // 2]
        unit /= 1 if self.gram.dtype == np.float64 else 8  # float32 is corrected afterwards
        with np.errstate(over="ignore"):
            # A step is no finer than its variable's last digit, even where two variables cancel.
            finest = np.abs(self.variables.beta[free] * self.sizes[members] ** 2).max() * 2.0**-52
            return float(max(unit * np.sqrt(np.square(change * self.sizes).sum()), finest))

    def largest_gap(self) -> float:
        """The gap, with all that rounding may hide. All outputs must be up to date."""
        variables, doubt = self.variables, self.doubt
        if self.gram.dtype == np.float64:
            support = np.flatnonzero(coefficients := self.problem.per_sample(variables.beta))
            with np.errstate(over="ignore", invalid="ignore"):
                doubt = self.units * error_norm(
                    coefficients[support], self.sizes[support], self.units[support]
                )
        high, low = np.empty((2, self.problem.n_groups, 2))
        for extremes, move in (high, np.subtract), (low, np.add):
            output = move(variables.output, doubt)
            find_extremes(variables._replace(output=output), np.arange(len(output)), extremes)
        return max(0.0, float((high[:, TOP] - low[:, BOTTOM]).max()))

    def recompute_doubtful(self, extremes: NDArray, tol: float) -> bool:
        """True if an output was recomputed; false if the gap is sure to be as it seems."""
        if self.gram.dtype == np.float64:
            return False
        output, samples = self.variables.output, self.problem.samples
        coefficients = self.problem.per_sample(self.variables.beta)
        if len(moved := np.flatnonzero(coefficients != self._seen_coefficients)):
            change = coefficients[moved] - self._seen_coefficients[moved]
            # An error in a sample's own offset scales its whole output.
            scaled = np.abs(output - self._seen_output) / np.maximum(self.sizes, 1.0)
            norm = error_norm(change, self.sizes[moved], self.units[moved])
            self.doubt += self.units * (norm + scaled / 4)
            self._seen_coefficients, self._seen_output = coefficients, output.copy()

        window = middles(extremes)[:, None] + np.array([-tol / 2, tol / 2])
        clearance = np.empty(len(samples))
        find_clearance(self.variables, np.arange(len(samples)), window, clearance)
        if not (np.maximum(clearance, 0.0) < self.doubt).any():
            return False
        # The window moves as outputs are corrected, so near misses are taken along.
        doubtful = np.flatnonzero((clearance < 1.5 * self.doubt) & (self.doubt > 0))
        support = np.flatnonzero(coefficients)
        output[doubtful] = self.gram.exact_product(
            samples[support], coefficients[support], samples[doubtful]
        )
        self.doubt[doubtful] = 0.0
        return True
