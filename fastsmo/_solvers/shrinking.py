"""Shrinking: samples that sit firmly at their bounds are parked, and their outputs go stale."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.selection import Variables, find_clearance
from fastsmo._solvers.gram import Gram
from fastsmo._solvers.problem import Problem

# Each parked group costs a copy of β and a pass of its own, so small ones are not worth it.
SMALLEST_SHARE = 0.2


class Shrinker:
    """Tracks the active samples, and brings parked ones up to date when they return."""

    def __init__(self, problem: Problem, variables: Variables) -> None:
        self.problem, self.variables = problem, variables
        self.active = np.arange(len(problem.samples))
        self.n_parked = 0
        self._parked: list[tuple[NDArray, NDArray]] = []  # samples, and β when they left

    @property
    def is_shrunk(self) -> bool:
        return bool(self._parked)

    def shrink(self, extremes: NDArray) -> None:
        """Parks the samples that could form no violating pair at present."""
        clearance = np.empty(len(self.active))
        find_clearance(self.variables, self.active, extremes, clearance)
        idle = clearance > 0
        if np.count_nonzero(idle) >= SMALLEST_SHARE * len(idle):
            self._parked.append((self.active[idle], self.problem.per_sample(self.variables.beta)))
            self.n_parked += int(idle.sum())
            self.active = self.active[~idle]

    def restore(self, gram: Gram) -> None:
        samples, now = self.problem.samples, self.problem.per_sample(self.variables.beta)
        for parked, then in self._parked:
            if len(moved := np.flatnonzero(now != then)):
                change = now[moved] - then[moved]
                self.variables.output[parked] += gram.product(
                    samples[moved], change, samples[parked]
                )
        self._parked = []
        self.active = np.arange(len(samples))
