"""Rows of the user's matrix turned into the samples that tiles read.

Each feature is measured from an origin. Where a quarter of its values are equal, that value is the
origin, so one-hot columns and blank pixels cost nothing even after standardising. Elsewhere it is
the median, which keeps the digits of data far from zero. The choice ignores how X is stored.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.moments import find_origins
from fastsmo._compiled.samples import Frame, Rows, Samples, encode
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.matrix import Matrix, as_dense, spread_evenly
from fastsmo._solvers.workers import Workers

PROBE_ROWS = 64  # enough to tell a common value from a rare one
CHUNK_FEATURES = 96  # their slots fill 24 KB, which stays in L1
CHUNK_VALUES = 48  # a shorter loop over a row's values would be mostly overhead
SECONDS_PER_VALUE = 2.5e-9  # to encode one value
SECONDS_PER_ENTRY = 0.55e-9  # for the kernel function and the sum
SECONDS_PER_PRODUCT = 0.04e-9  # more, for each stored value of the row
PAST_ALL_FEATURES = np.array([np.iinfo(np.int64).max])
PIECE_VALUES = 1.5e6  # up to 18 MB of samples


@dataclass(frozen=True)
class Layout:
    """What a probe of the rows says about all of them. It does not depend on the kernel."""

    origin: NDArray
    shifted: NDArray  # the features where it is not zero
    row_size: float  # values that a row has left after the shift

    @classmethod
    def of(cls, X: Matrix) -> "Layout":
        n_rows, n_features = X.shape
        # A probe of a few wide rows must stay cheap beside their few kernel entries.
        probe = X[spread_evenly(n_rows, min(PROBE_ROWS, max(8, n_rows // 8)))]
        size = probe.shape[0]
        common = max(2, size // 4)
        features, n_rare = np.arange(0), 0
        if not isinstance(probe, np.ndarray):  # only nearly full columns can have an origin
            features, counts = np.unique(probe.indices[probe.data != 0], return_counts=True)
            nearly_full = counts > size - common
            features, n_rare = features[nearly_full], counts[~nearly_full].sum()
        ordered = probe if isinstance(probe, np.ndarray) else as_dense(probe[:, features])
        ordered = np.array(ordered.T, np.float64, order="C")
        ordered.sort()
        origin = np.empty(len(ordered))
        n_left = n_rare + find_origins(ordered, common, origin)
        if len(origin) < n_features:
            origin, found = np.zeros(n_features), origin
            origin[features] = found
            return cls(origin, features[found != 0].astype(np.intp), n_left / size)
        return cls(origin, origin.nonzero()[0], n_left / size)

    @cached_property
    def n_features(self) -> int:
        return len(self.origin)

    @cached_property
    def is_full(self) -> bool:
        """Whether to keep the zeros: a full row needs no indices, and runs 1.5 times as fast."""
        return 1.5 * self.row_size >= self.n_features

    @cached_property
    def n_chunks(self) -> int:
        by_values = round((self.n_features if self.is_full else self.row_size) / CHUNK_VALUES)
        return max(1, min(-(-self.n_features // CHUNK_FEATURES), by_values))

    @cached_property
    def entry_seconds(self) -> float:
        """About the time of one kernel entry in float32."""
        return SECONDS_PER_ENTRY + SECONDS_PER_PRODUCT * self.row_size

    @cached_property
    def sum_growth(self) -> float:
        """Rounding errors of a dot product, in units of one: summed within chunks, then across."""
        return 1 + 0.5 * float(np.sqrt(self.row_size / self.n_chunks**2 + self.n_chunks))


class Encoder:
    """Makes samples for one kernel, in one precision."""

    def __init__(self, layout: Layout, kernel: Kernel, dtype: type) -> None:
        self.layout, self.kernel, self.dtype = layout, kernel, np.dtype(dtype)
        self.function = kernel.function(self.dtype)
        shifted = np.arange(layout.n_features) if layout.is_full else layout.shifted
        self._shared_features = shifted.astype(np.uint32)
        shifted = np.concatenate([shifted, PAST_ALL_FEATURES])
        chunk_width = -(-layout.n_features // layout.n_chunks)
        with np.errstate(over="ignore", invalid="ignore"):  # `extent` reports it
            self.frame: Frame = kernel.frame(layout.origin, shifted, chunk_width)

    def __call__(self, rows: Rows, chosen: NDArray, workers: Workers) -> Samples:
        lengths = rows.ends[chosen] - rows.starts[chosen]
        most = np.minimum(lengths + len(self._shared_features), self.layout.n_features)
        rooms = np.zeros(len(chosen) + 1, np.int64)
        most.cumsum(out=rooms[1:])
        is_full = self.layout.is_full
        # Room that zeros leave unused is never touched, and so takes no memory.
        samples = Samples(
            values=np.empty(rooms[-1], self.dtype),
            features=self._shared_features if is_full else np.empty(rooms[-1], np.uint32),
            starts=np.empty((len(chosen), self.layout.n_chunks + 1), np.int64),
            is_full=is_full,
            offsets=np.empty(len(chosen), self.dtype),
            norms=np.empty(len(chosen)),
        )
        workers.map(
            lambda s: encode(rows, chosen[s], self.frame, samples, s.start, rooms[s.start]),
            workers.spans(len(chosen), rooms[-1] * SECONDS_PER_VALUE),
        )
        return samples

    def pieces(self, n_rows: int) -> list[slice]:
        """Cuts rows into runs that are small enough to encode at once."""
        step = max(PROBE_ROWS, int(PIECE_VALUES / (self.layout.row_size + 4)))
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def extent(self, samples: Samples) -> NDArray:
        """A bound on the sizes of the terms in each sample's argument with itself."""
        if self.kernel.name == "rbf":
            return samples.norms
        return samples.norms + 2 * (np.abs(samples.offsets) + abs(self.frame.constant))

    def rounding(self, samples: Samples) -> tuple[NDArray, NDArray]:
        """Factors a and b, such that rounding puts about a[i] * b[j] on K(i, j)."""
        with np.errstate(over="ignore", invalid="ignore"):
            sizes, units = self.kernel.rounding(self.extent(samples), self.layout.sum_growth)
            return sizes, units * float(np.finfo(self.dtype).eps)
