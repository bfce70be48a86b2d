"""Which samples are active, and which of their variables make up the next block."""

import math

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.selection import BINS, Variables, choose_violators, find_clearance
from fastsmo._matrix import cut
from fastsmo._operators.base import Operator
from fastsmo._planner import BLOCK_BYTES
from fastsmo._solvers.block import fits_in_place
from fastsmo._solvers.problem import Problem
from fastsmo._threads import Workers

# Each parked group costs a copy of β and a pass of its own, so small ones are not worth it.
SMALLEST_SHARE = 0.2
PART_SIZE, MOST_PARTS = 2**14, 8  # a pass over fewer samples is not worth another thread
FRESH = 1024  # new variables in a block, when their rows are made only on demand
FRESH_EXPENSIVE = 256  # at least, when each costs an expensive row of the block at once
SAMPLES_PER_FRESH = 24  # a round costs a pass over all samples, so many samples want fewer rounds
EVERY = 2**40  # as a number of new variables
BLOCK_GAP = 0.2  # a block is solved to this share of the gap, as the others will disturb it
THRASHING_BLOCK_GAP = 0.02  # each move then costs a whole row, so blocks must settle further
# The worst violators lie close together, and a few steps mend them all. So while variables mostly
# jump to their bounds, up to this share of a block is drawn from all over.
MOST_SPREAD = 0.9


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

    def restore(self, operator: Operator, workers: Workers) -> None:
        samples, now = self.problem.samples, self.problem.per_sample(self.variables.beta)
        for parked, then in self._parked:
            if len(moved := np.flatnonzero(now != then)):
                change = now[moved] - then[moved]
                self.variables.output[parked] += operator.matvec(
                    samples[moved], change, samples[parked], workers
                )
        self._parked = []
        self.active = np.arange(len(samples))


class WorkingSetSelector:
    """Chooses among the shrinker's active variables."""

    def __init__(self, operator: Operator, shrinker: Shrinker, workers: Workers) -> None:
        self.operator, self.shrinker, self.workers = operator, shrinker, workers
        self.problem, self.variables = shrinker.problem, shrinker.variables
        self.spread, self._n_blocks = MOST_SPREAD, 0
        self.free = np.flatnonzero(self._is_free(slice(None)))  # later, only the last block's

    def choose(self, extremes: NDArray) -> tuple[NDArray, float]:
        """The next block, and the share of the gap to solve it to: none, if it is all there is."""
        operator, problem, active = self.operator, self.problem, self.shrinker.active
        n_samples, most = len(problem.samples), math.isqrt(BLOCK_BYTES // operator.dtype.itemsize)
        fresh, share = FRESH, BLOCK_GAP
        if operator.is_thrashing:
            share = THRASHING_BLOCK_GAP
        elif operator.is_expensive:
            fresh = min(FRESH, max(FRESH_EXPENSIVE, n_samples // SAMPLES_PER_FRESH))
        is_active = np.zeros(n_samples, bool)
        is_active[active] = True
        kept = self.free[is_active[self.free % n_samples]]

        room = min(most, len(kept) + 2 * fresh)
        if len(active) <= room or fits_in_place(operator, problem, len(kept) + fresh):
            members = self._add_violators(kept, EVERY, 0.0, extremes)
            if len(members) <= room or fits_in_place(operator, problem, len(members)):
                return members, 0.0
        if len(kept) > most - fresh:  # they take turns
            kept = np.roll(kept, (self._n_blocks + 1) * (most - fresh))[: most - fresh]
        if not operator.is_expensive:
            fresh = max(fresh, min(len(active) // SAMPLES_PER_FRESH, most - len(kept)))
        return self._add_violators(kept, fresh, self.spread, extremes), share

    def learn(self, members: NDArray, moved: NDArray) -> None:
        """Takes note of a solved block, in which some members have `moved`."""
        is_free = self._is_free(members)
        self.free, self._n_blocks = members[is_free], self._n_blocks + 1
        self.spread = MOST_SPREAD * np.count_nonzero(moved & ~is_free) / np.count_nonzero(moved)

    def _is_free(self, members: NDArray | slice) -> NDArray:
        beta = self.variables.beta[members]
        return (beta > self.problem.lower[members]) & (beta < self.problem.upper[members])

    def _add_violators(
        self, kept: NDArray, fresh: int, spread: float, extremes: NDArray
    ) -> NDArray:
        variables, parts, n_sides = self.variables, self.shrinker.parts(), extremes.size
        chosen = np.zeros(len(variables.beta), bool)
        ranks = np.empty(len(chosen), np.uint16)
        chosen[kept] = True
        quota = max(1, fresh // (n_sides * len(parts)))

        def task(part: slice) -> None:
            scratch = ranks, np.zeros((n_sides, BINS + 1)), np.zeros((n_sides, 2))
            active = self.shrinker.active[part]
            choose_violators(variables, active, extremes, quota, spread, *scratch, chosen)

        self.workers.map(task, parts)
        return np.flatnonzero(chosen)
