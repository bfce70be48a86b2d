"""Rows of the user's matrix turned into the samples that tiles read."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.samples import Rows, Samples, encode
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.workers import Workers

SECONDS_PER_VALUE = 2.5e-9  # to encode one value
PIECE_VALUES = 1.5e6  # up to 18 MB of samples
SHORTEST_PIECE = 64  # rows; they fill a strip


class Encoder:
    """Makes samples for one kernel, in one precision."""

    def __init__(self, layout: Layout, kernel: Kernel, dtype: type) -> None:
        self.layout, self.kernel, self.dtype = layout, kernel, np.dtype(dtype)
        self.function = kernel.function(self.dtype)
        with np.errstate(over="ignore"):  # `extent` reports it
            self.folding = kernel.folding(float(np.square(layout.origin[layout.shifted]).sum()))

    def __call__(self, rows: Rows, chosen: NDArray, workers: Workers) -> Samples:
        frame, is_full = self.layout.frame, self.layout.is_full
        lengths = rows.ends[chosen] - rows.starts[chosen] + (len(frame.shifted) - 1)
        # A value is written before it is known to be wanted, which can take one more place.
        most = np.minimum(lengths, self.layout.n_features) + self.layout.has_rare
        rooms = np.zeros(len(chosen) + 1, np.int64)
        most.cumsum(out=rooms[1:])
        # Room that zeros leave unused is never touched, and so takes no memory.
        samples = Samples(
            values=np.empty(rooms[-1], self.dtype),
            features=frame.slotted if is_full else np.empty(rooms[-1], np.uint32),
            starts=np.empty((len(chosen), len(frame.bounds)), np.int64),
            is_full=is_full,
            offsets=np.empty(len(chosen), self.dtype),
            norms=np.empty(len(chosen)),
        )

        def task(span: slice) -> None:
            encode(rows, chosen[span], frame, self.folding, samples, span.start, rooms[span.start])

        workers.map(task, workers.spans(len(chosen), rooms[-1] * SECONDS_PER_VALUE))
        return samples

    def pieces(self, n_rows: int) -> list[slice]:
        """Cuts rows into runs that are small enough to encode at once."""
        step = max(SHORTEST_PIECE, int(PIECE_VALUES / (self.layout.row_size + 4)))
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def extent(self, samples: Samples) -> NDArray:
        """A bound on the sizes of the terms in each sample's argument with itself."""
        if self.kernel.name == "rbf":
            return samples.norms
        return samples.norms + 2 * (np.abs(samples.offsets) + abs(self.folding.constant))

    def rounding(self, samples: Samples) -> tuple[NDArray, NDArray]:
        """Factors a and b, such that rounding puts about a[i] * b[j] on K(i, j)."""
        with np.errstate(over="ignore", invalid="ignore"):
            sizes, units = self.kernel.rounding(self.extent(samples), self.layout.sum_growth)
            return sizes, units * float(np.finfo(self.dtype).eps)
