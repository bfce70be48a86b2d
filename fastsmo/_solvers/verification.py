"""The float64 check that keeps an answer exact, when float32 has done the work."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.selection import BOTTOM, TOP, Variables, find_clearance, find_extremes
from fastsmo._operators.base import Operator, error_norm
from fastsmo._solvers.problem import Problem, middles
from fastsmo._threads import Workers


class Verifier:
    """Bounds the rounding in each output, and recomputes those that could hide a violation."""

    def __init__(self, operator: Operator, problem: Problem, variables: Variables) -> None:
        self.operator, self.problem, self.variables = operator, problem, variables
        self.row_error, self.column_error = (
            operator.row_error[problem.samples],
            operator.column_error[problem.samples],
        )
        self.error_bound = np.zeros(len(problem.samples) if operator.dtype != np.float64 else 1)
        self._seen_coefficients = self._seen_output = self.error_bound.copy()

    def noise(self, free: NDArray) -> float:
        """The rounding in the outputs of the variables `free`, as far as it has gone unchecked."""
        members = free % len(self.problem.samples)
        change = self.problem.per_sample(self.variables.beta) - self._seen_coefficients
        if len(members) == 0:
            return 0.0
        # A typical row's: the others must not be solved as roughly as an outlier has to be.
        unit = np.sort(self.column_error[members])[len(members) // 2]
        unit /= 1 if self.operator.dtype == np.float64 else 8  # float32 is corrected afterwards
        with np.errstate(over="ignore"):
            # A step is no finer than its variable's last digit, even where two variables cancel.
            finest = (
                np.abs(self.variables.beta[free] * self.row_error[members] ** 2).max() * 2.0**-52
            )
            return float(max(unit * np.sqrt(np.square(change * self.row_error).sum()), finest))

    def largest_gap(self) -> float:
        """The gap, with all that rounding may hide. All outputs must be up to date."""
        variables, error_bound = self.variables, self.error_bound
        if self.operator.dtype == np.float64:
            support = np.flatnonzero(coefficients := self.problem.per_sample(variables.beta))
            with np.errstate(over="ignore", invalid="ignore"):
                error_bound = self.column_error * error_norm(
                    coefficients[support], self.row_error[support], self.column_error[support]
                )
        high, low = np.empty((2, self.problem.n_groups, 2))
        for extremes, move in (high, np.subtract), (low, np.add):
            output = move(variables.output, error_bound)
            find_extremes(variables._replace(output=output), np.arange(len(output)), extremes)
        return max(0.0, float((high[:, TOP] - low[:, BOTTOM]).max()))

    def recompute_doubtful(self, extremes: NDArray, tol: float, workers: Workers) -> bool:
        """True if an output was recomputed; false if the gap is sure to be as it seems."""
        if self.operator.dtype == np.float64:
            return False
        output, samples = self.variables.output, self.problem.samples
        coefficients = self.problem.per_sample(self.variables.beta)
        if len(moved := np.flatnonzero(coefficients != self._seen_coefficients)):
            change = coefficients[moved] - self._seen_coefficients[moved]
            # An error in a sample's own offset scales its whole output.
            scaled = np.abs(output - self._seen_output) / np.maximum(self.row_error, 1.0)
            norm = error_norm(change, self.row_error[moved], self.column_error[moved])
            self.error_bound += self.column_error * (norm + scaled / 4)
            self._seen_coefficients, self._seen_output = coefficients, output.copy()

        window = middles(extremes)[:, None] + np.array([-tol / 2, tol / 2])
        clearance = np.empty(len(samples))
        find_clearance(self.variables, np.arange(len(samples)), window, clearance)
        if not (np.maximum(clearance, 0.0) < self.error_bound).any():
            return False
        # The window moves as outputs are corrected, so near misses are taken along.
        doubtful = np.flatnonzero((clearance < 1.5 * self.error_bound) & (self.error_bound > 0))
        support = np.flatnonzero(coefficients)
        output[doubtful] = self.operator.exact_matvec(
            samples[support], coefficients[support], samples[doubtful], workers
        )
        self.error_bound[doubtful] = 0.0
        return True
