"""Which variables make up the next block: the free ones, and some that violate."""

import math

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.selection import BINS, choose_violators
from fastsmo._solvers.block import fits_in_place
from fastsmo._solvers.cache import RowCache
from fastsmo._solvers.gram import Gram
from fastsmo._solvers.shrinking import Shrinker

BLOCK_BYTES = 2**25  # of a block's own kernel matrix; more would be slow to revisit
FRESH = 1024  # new variables in a block, when their rows are made only on demand
FRESH_DEAR = 256  # at least, when each costs a dear row of the block at once
SAMPLES_PER_FRESH = 24  # a round costs a pass over all samples, so many samples want fewer rounds
EVERY = 2**40  # as a number of new variables
BLOCK_GAP = 0.2  # a block is solved to this share of the gap, as the others will disturb it
THRASHING_BLOCK_GAP = 0.02  # each move then costs a whole row, so blocks must settle further
# The worst violators lie close together, and a few steps mend them all. So while variables mostly
# jump to their bounds, up to this share of a block is drawn from all over.
MOST_SPREAD = 0.9


class Chooser:
    """Chooses among the shrinker's active variables."""

    def __init__(self, gram: Gram, shrinker: Shrinker) -> None:
        self.gram, self.shrinker = gram, shrinker
        self.problem, self.variables = shrinker.problem, shrinker.variables
        self.spread, self._n_blocks = MOST_SPREAD, 0
        self.free = np.flatnonzero(self._is_free(slice(None)))  # later, only the last block's

    def choose(self, extremes: NDArray) -> tuple[NDArray, float]:
        """The next block, and the share of the gap to solve it to: none, if it is all there is."""
        gram, problem, active = self.gram, self.problem, self.shrinker.active
        n_samples, most = len(problem.samples), math.isqrt(BLOCK_BYTES // gram.dtype.itemsize)
        fresh, share = FRESH, BLOCK_GAP
        if isinstance(gram, RowCache) and gram.is_thrashing:
            share = THRASHING_BLOCK_GAP
        elif gram.is_dear:
            fresh = min(FRESH, max(FRESH_DEAR, n_samples // SAMPLES_PER_FRESH))
        is_active = np.zeros(n_samples, bool)
        is_active[active] = True
        kept = self.free[is_active[self.free % n_samples]]

        room = min(most, len(kept) + 2 * fresh)
        if len(active) <= room or fits_in_place(gram, problem, len(kept) + fresh):
            members = self._add_violators(kept, EVERY, 0.0, extremes)
            if len(members) <= room or fits_in_place(gram, problem, len(members)):
                return members, 0.0
        if len(kept) > most - fresh:  # they take turns
            kept = np.roll(kept, (self._n_blocks + 1) * (most - fresh))[: most - fresh]
        if not gram.is_dear:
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

        self.gram.workers.map(task, parts)
        return np.flatnonzero(chosen)
