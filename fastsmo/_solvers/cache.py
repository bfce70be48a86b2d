"""A cache of kernel rows, for entries that cost more to compute than to keep."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.block_rows import BlockRows, Gathered
from fastsmo._compiled.stored import keep_columns
from fastsmo._solvers.gram import ComputedGram, Gram
from fastsmo._solvers.matrix import read_only
from fastsmo._solvers.stored import weigh_stored
from fastsmo._solvers.tiling import padded

ABSENT = -1


class RowCache:
    """A `Gram` that keeps the rows it has computed, and drops the least recently used.

    Rows cover the samples in `columns`. Anything else is computed afresh, and not kept.
    """

    is_dear = True

    def __init__(self, gram: ComputedGram, columns: NDArray, n_bytes: float) -> None:
        self.gram, self.n_bytes = gram, n_bytes
        self.dtype, self.workers = gram.dtype, gram.workers
        self.diagonal, self.sizes, self.units = gram.diagonal, gram.sizes, gram.units
        self.exact_product, self.source_for_any = gram.exact_product, gram.source_for_any
        self.n_hits = self.n_evicted = 0
        size = min(int(n_bytes) // self.dtype.itemsize, len(columns) * padded(len(columns)))
        self._memory = gram.workers.scratch("cache", size, self.dtype)  # touched as it fills
        self._place_of = np.full(len(gram.diagonal), ABSENT)
        self._column_of = np.full(len(gram.diagonal), ABSENT)
        self._owner = self._last_use = np.zeros(0, np.intp)
        self._clock = 0
        self._cover(columns)

    @property
    def is_thrashing(self) -> bool:
        """Whether it has turned over once, so that most rows are computed anew when they move."""
        return self.n_evicted > len(self._matrix)

    def focus(self, active: NDArray) -> None:
        """Fits the rows to the `active` samples, when they have shrunk or grown a lot."""
        covered = active[self._column_of[active] != ABSENT]
        if 2 * len(covered) < len(active):
            self._place_of[:] = ABSENT
            self._owner = self._last_use = np.zeros(0, np.intp)
            self._cover(active)
        elif len(self._owner) == len(self._matrix) < len(active) < len(self.columns) / 2:
            rows, kept = self._matrix[: len(self._owner)], self._column_of[covered]
            self._cover(covered)
            for span in self.workers.spans(len(rows), len(rows) * len(kept) * 2e-9):
                keep_columns(rows[span], kept, self._matrix[span])

    def product(self, rows: NDArray, weights: NDArray, columns: NDArray) -> NDArray:
        positions = self._column_of[columns]
        covered = positions != ABSENT
        if covered.all():
            self._admit(np.unique(rows))  # both of a sample's variables may have moved
        places = self._place_of[rows]
        held = places != ABSENT
        sums = np.zeros(len(columns))
        sums[covered] = weigh_stored(
            read_only(self._matrix), places[held], weights[held], positions[covered], self.workers
        )
        if not held.all():
            sums[covered] += self.gram.product(rows[~held], weights[~held], columns[covered])
        if not covered.all():
            sums[~covered] = self.gram.product(rows, weights, columns[~covered])
        return sums

    def source(self, members: NDArray, rows: BlockRows) -> Gathered:
        places, positions = self._place_of[members], self._column_of[members]
        missing = np.flatnonzero((places == ABSENT) | (positions == ABSENT).any())
        if len(missing):
            self.gram.write_block(members, missing, rows)
        return Gathered(read_only(self._matrix), places, positions)

    def in_double(self) -> Gram:
        return self if self.dtype == np.float64 else self.gram.in_double()

    def _cover(self, columns: NDArray) -> None:
        self.columns, length = columns, padded(len(columns))
        self._column_of[:] = ABSENT
        self._column_of[columns] = np.arange(len(columns))
        self._matrix = self._memory[: len(self._memory) // length * length].reshape(-1, length)

    def _admit(self, rows: NDArray) -> None:
        """Computes and keeps as many of `rows` as fit without evicting others of them."""
        self._clock += 1
        places = self._place_of[rows]
        hits = places[places != ABSENT]
        self._last_use[hits] = self._clock
        self.n_hits += len(hits)
        missing = rows[places == ABSENT][: len(self._matrix) - len(hits)]
        if len(missing) == 0:
            return
        n_unused = min(len(missing), len(self._matrix) - len(self._owner))
        self._owner = np.append(self._owner, np.full(n_unused, ABSENT))
        self._last_use = np.append(self._last_use, np.zeros(n_unused, np.intp))
        places = np.argsort(self._last_use, kind="stable")[: len(missing)]
        self._place_of[self._owner[places[n_unused:]]] = ABSENT
        self.n_evicted += len(missing) - n_unused
        self._owner[places], self._place_of[missing] = missing, places
        self._last_use[places] = self._clock
        self.gram.write(self._matrix, places, missing, self.columns)
