"""What a probe of the rows says about all of them: each feature's origin, and which are rare.

Where a quarter of a feature's values are equal, that value is its origin, so one-hot columns and
blank pixels cost nothing even after standardising. Elsewhere it is the median, which keeps the
digits of data far from zero. No choice here depends on how X is stored.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.samples import Frame, Rows
from fastsmo._compiled.summaries import find_origins
from fastsmo._matrix import (
    Matrix,
    narrow,
    rows_of,
    select,
    spread_evenly,
    stored_values,
    used_columns,
)

PROBE_ROWS = 64  # enough to tell a common value from the others
FEW_FEATURES = 512  # a slot for each of these costs little, however empty the rows are
SLOTTED_DENSITY = 1 / 32  # from here on, a strip has most features anyway
RARE_SHARE = 1 / 16  # of the rows; a feature in fewer is cheaper in an index than in a slot
RARITY_PROBE_ROWS = 256  # enough to measure that share
CHUNK_FEATURES = 96  # their slots fill 24 KB, which stays in L1
CHUNK_VALUES = 48  # a shorter loop over a row's values would be mostly overhead
PAST_ALL_FEATURES = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Layout:
    origin: NDArray
    shifted: NDArray  # the features where it is not zero
    row_size: float  # values that a row has left after the shift
    slotted: NDArray  # the features that are not rare
    rare_size: float  # a row's values in the rare ones
    columns: NDArray | None  # of X, if only those that are in use count as features
    width: int  # of X
    selected: Any  # the columns of the user's matrix that make X, or None for all

    @classmethod
    def of(cls, X: Matrix, selected: Any = None, *, may_shift: bool = True) -> "Layout":
        """Hashed text has far more features than values, so wide rows get no pass over them."""
        X = X if selected is None else X[:, selected]
        width, X = X.shape[1], narrow(X, columns := used_columns(X))
        origin, shifted, row_size = _find_origin(X) if may_shift else _zero_origin(X)
        slotted, rare_size = np.arange(0), 0.0
        if X.shape[1] <= max(FEW_FEATURES, row_size / SLOTTED_DENSITY):
            slotted = np.arange(X.shape[1])
        else:
            features, shares = _shares_off_origin(X, origin, shifted)
            is_rare = shares < RARE_SHARE
            row_size, slotted, rare_size = shares.sum(), features[~is_rare], shares[is_rare].sum()
        return cls(origin, shifted, row_size, slotted, rare_size, columns, width, selected)

    def rows(self, X: Matrix, chosen: NDArray) -> tuple[Rows, NDArray]:
        """A view of X's features, and the `chosen` rows' places in it."""
        if self.columns is None and self.selected is None:
            return rows_of(X), chosen
        return rows_of(narrow(select(X, chosen, self.selected), self.columns)), np.arange(
            len(chosen)
        )

    @property
    def key(self) -> Hashable:
        """Equal for two layouts of one matrix, if they give the same dot products."""
        return len(self.shifted), repr(self.selected)

    @cached_property
    def squared_origin(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.square(self.origin[self.shifted]).sum())

    def origin_row(self) -> sp.csr_array:
        features = self.shifted if self.columns is None else self.columns[self.shifted]
        features, starts = features.astype(np.int32), np.array([0, len(features)], np.int32)
        return sp.csr_array((self.origin[self.shifted], features, starts), (1, self.width))

    @cached_property
    def n_features(self) -> int:
        return len(self.origin)

    @cached_property
    def n_slotted(self) -> int:
        return len(self.slotted)

    @cached_property
    def has_rare(self) -> bool:
        return self.n_slotted < self.n_features

    @cached_property
    def is_full(self) -> bool:
        """Whether to keep the zeros: a full row needs no indices, and runs 1.5 times as fast."""
        return 1.5 * self.row_size >= self.n_features and not self.has_rare

    @cached_property
    def n_chunks(self) -> int:
        """The slots are taken in chunks, so that a strip's share stays in cache."""
        n_values = self.n_features if self.is_full else self.row_size - self.rare_size
        return max(1, min(-(-self.n_slotted // CHUNK_FEATURES), round(n_values / CHUNK_VALUES)))

    @cached_property
    def frame(self) -> Frame:
        n_slots, slot_of = self.n_slotted, np.zeros(self.n_features, np.uint32)
        slot_of[self.slotted] = np.arange(1, n_slots + 1)
        shifted = np.append(self.slotted if self.is_full else self.shifted, PAST_ALL_FEATURES)
        bounds = [chunk * n_slots // self.n_chunks for chunk in range(self.n_chunks + 1)]
        bounds.append(n_slots + self.n_features * self.has_rare)
        return Frame(
            self.origin, shifted, self.slotted.astype(np.uint32), slot_of, np.array(bounds)
        )

    @cached_property
    def sum_growth(self) -> float:
        return sum_growth(self.row_size, self.n_chunks + self.has_rare)


def sum_growth(n_terms: float, n_chunks: int) -> float:
    """Rounding errors of a dot product, in units of one: summed within chunks, then across."""
    return 1 + 0.5 * float(np.sqrt(n_terms / n_chunks**2 + n_chunks))


def _zero_origin(X: Matrix) -> tuple[NDArray, NDArray, float]:
    probe = X[spread_evenly(X.shape[0], PROBE_ROWS)]
    return (
        np.zeros(X.shape[1]),
        np.arange(0),
        np.count_nonzero(stored_values(probe)) / probe.shape[0],
    )


def _find_origin(X: Matrix) -> tuple[NDArray, NDArray, float]:
    """Each feature's origin, where it is not zero, and how many values of a row differ from it."""
    n_rows, n_features = X.shape
    # A probe of a few wide rows must stay cheap beside their few kernel entries.
    probe = X[spread_evenly(n_rows, min(PROBE_ROWS, max(8, n_rows // 8)))]
    size = probe.shape[0]
    common = max(2, size // 4)
    if isinstance(probe, np.ndarray):
        features, n_elsewhere = np.arange(n_features), 0
    else:  # only nearly full columns can have an origin
        features, counts = np.unique(probe.indices[probe.data != 0], return_counts=True)
        nearly_full = counts > size - common
        features, n_elsewhere = features[nearly_full].astype(np.intp), counts[~nearly_full].sum()
        probe = probe[:, features].toarray()
    ordered = np.array(probe.T, np.float64, order="C")
    ordered.sort()
    origin, found = np.zeros(n_features), np.empty(len(features))
    n_left = n_elsewhere + find_origins(ordered, common, found)
    origin[features] = found
    return origin, features[found != 0], n_left / size


def _shares_off_origin(X: Matrix, origin: NDArray, shifted: NDArray) -> tuple[NDArray, NDArray]:
    """The features that a probe has seen, and the share of rows that differ from their origins."""
    probe = sp.csr_array(X[spread_evenly(X.shape[0], RARITY_PROBE_ROWS)])
    origins, size = origin[probe.indices], probe.shape[0]
    # Every row differs from a shifted origin, but for those that store that very value.
    changes = (probe.data != origins).astype(float) - (origins != 0)
    features, places = np.unique(np.append(probe.indices, shifted), return_inverse=True)
    return features, np.bincount(places, np.append(changes, np.full(len(shifted), size))) / size
