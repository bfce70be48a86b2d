"""Shrinking: samples that sit firmly at their bounds are parked, and their outputs go stale."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.selection import Variables, find_clearance
from fastsmo._solvers.gram import Gram
from fastsmo._solvers.problem import Problem
from fastsmo._solvers.workers import Workers, cut

# Each parked group costs a copy of β and a pass of its own, so small ones are not worth it.
SMALLEST_SHARE = 0.2
PART_SIZE, MOST_PARTS = 2**14, 8  # a pass over fewer samples is not worth another thread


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

    def parts(self) -> list[slice]:
        """Spans of the active samples. They do not depend on the threads, and so nor does a fit."""
        n_parts = min(MOST_PARTS, 2 * (len(self.active) // (2 * PART_SIZE)))
        return cut(len(self.active), n_parts) if n_parts else [slice(None)]

    def shrink(self, extremes: NDArray, workers: Workers) -> None:
        """Parks the samples that could form no violating pair at present."""
        clearance = np.empty(len(self.active))
        workers.map(
            lambda part: find_clearance(
                self.variables, self.active[part], extremes, clearance[part]
            ),
            self.parts(),
        )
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
