"""The binary problems of a fit, which are set up only when their turn comes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._solvers.batch import LARGEST_SMALL
from fastsmo._solvers.problem import Problem
from fastsmo._solvers.stack import Stack

# A batch's problems have about this many kernel entries: few enough for Ctrl-C, and enough to be
# worth a thread. A problem's fixed costs count as some more.
MOST_ENTRIES, FEWEST_ENTRIES, EXTRA_ENTRIES = 2**23, 2**15, 2**9


class Tasks(NamedTuple):
    sizes: NDArray  # each problem's variables. With none, its answer is known:
    intercepts: NDArray
    set_up: Callable[[slice], Stack]  # for a run of problems that have variables

    @classmethod
    def single(cls, n_variables: int, set_up: Callable[[], Problem]) -> "Tasks":
        return cls(np.array([n_variables]), np.zeros(1), lambda _: Stack.of(set_up()))

    def runs(self, *, batched: bool, n_helpers: int, n_fits: int = 1) -> list[slice]:
        """Cuts the tasks into runs of known answers, batches of small problems, and single ones.

        `n_helpers` more threads could share them, and each problem is solved `n_fits` times.
        """
        if len(self.sizes) == 1:
            return [slice(0, 1)]
        is_known, is_alone = self.sizes == 0, self.sizes > LARGEST_SMALL * batched
        entries = (~is_alone * (self.sizes**2 + EXTRA_ENTRIES)).cumsum()
        share = entries[-1] / (2 * (1 + n_helpers) if n_helpers else 1)
        limit = min(MOST_ENTRIES / n_fits, max(FEWEST_ENTRIES, share))
        batch = (entries - 1) // limit
        is_last = (batch[1:] != batch[:-1]) | (is_known[1:] != is_known[:-1])
        ends = [*(np.flatnonzero(is_last | is_alone[1:] | is_alone[:-1]) + 1).tolist(), len(batch)]
        return list(map(slice, [0, *ends], ends))
