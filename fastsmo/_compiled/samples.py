"""The one form in which tiles read data: shifted and scaled rows, cut into chunks of features."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined, internal, shared, summing

Index = int | np.uint64  # an unsigned one spares a loop Numba's test for negative indices


class Rows(NamedTuple):
    """A view of the caller's matrix. It is CSR, or full with one list of features for all rows."""

    values: NDArray
    features: NDArray
    starts: NDArray
    ends: NDArray
    is_full: bool


class Frame(NamedTuple):
    """Where features are measured from, and how samples number them.

    A feature with a slot takes the slot's number. A rare one adds the number of slots to its own.
    """

    origin: NDArray
    shifted: NDArray  # the features that a sample may hold though its row does not, then infinity
    slotted: NDArray  # the feature in each slot
    slot_of: NDArray  # each feature's slot plus one, or else zero, which need not touch memory
    bounds: NDArray  # of the chunks, as numbers. The last chunk holds the rare features.


class Transform(NamedTuple):
    """How a row x becomes a sample: v = scale * (x - origin), and an offset made from v."""

    scale: float
    norm_weight: float = 0.0  # offset = norm_weight * v.v + origin_weight * v.origin + constant
    origin_weight: float = 0.0
    constant: float = 0.0
    is_l1: bool = False  # Σ|v| takes the place of v.v


class Samples(NamedTuple):
    values: NDArray
    features: NDArray
    starts: NDArray  # (samples, chunks + 1): where each chunk of each sample starts
    is_full: bool  # zeros are kept, and all samples share one list of features
    offsets: NDArray
    norms: NDArray  # v.v, or Σ|v|


@inlined
def row_of(rows: Rows, row: int) -> tuple[NDArray, NDArray]:
    """A row's features and values."""
    start, end = rows.starts[row], rows.ends[row]
    first = 0 if rows.is_full else start
    return rows.features[first : first + end - start], rows.values[start:end]


@inlined
def entries(samples: Samples, sample: Index, first_chunk: Index, end_chunk: Index) -> range:
    starts = samples.starts
    return range(np.uint64(starts[sample, first_chunk]), np.uint64(starts[sample, end_chunk]))


@inlined
def rare_entries(samples: Samples, sample: int) -> range:
    return entries(samples, sample, -2, -1)


@inlined
def feature_of(samples: Samples, sample: Index, entry: int) -> int:
    first = samples.starts[sample, 0] if samples.is_full else 0
    return samples.features[np.uint64(entry) - np.uint64(first)]


@inlined
def _feature(frame: Frame, number: int) -> int:
    """The feature that samples know by this number."""
    n_slots = len(frame.slotted)
    return frame.slotted[number] if number < n_slots else number - n_slots


@shared
def own_argument(samples: Samples, sample: Any) -> Any:
    """The kernel's argument for a sample and itself."""
    return samples.norms[sample] + 2 * samples.offsets[sample]


@summing
def _norm(values: NDArray, is_l1: bool) -> float:
    total = 0.0
    for index in range(len(values)):
        value = np.float64(values[index])
        total += abs(value) if is_l1 else value**2
    return total


@inlined
def _append(
    samples: Samples, at: np.uint64, frame: Frame, feature: Index, value: float, wants_rare: bool
) -> np.uint64:
    samples.values[at] = value
    if samples.is_full:
        return at + np.uint64(1)
    slot = np.int64(frame.slot_of[feature])
    samples.features[at] = slot - 1 if slot else len(frame.slotted) + np.int64(feature)
    return at + np.uint64((value != 0) & ((slot == 0) == wants_rare))


@internal
def _append_row(
    rows: Rows, row: int, frame: Frame, scale: float, rare: bool, samples: Samples, at: np.uint64
) -> np.uint64:
    """Writes the row's values in the `rare` features, or the others. Returns where they end."""
    (features, values), origin = row_of(rows, row), frame.origin
    if len(values) == len(origin):  # nothing to merge
        is_mostly_empty = frame.bounds[-1] > len(frame.slotted)  # so the branch is predictable
        for index in range(len(values)):
            value = values[index] - origin[index]
            if not (is_mostly_empty and value == 0):
                at = _append(samples, at, frame, np.uint64(index), value * scale, rare)
        return at
    entry = shift = np.uint64(0)
    while True:
        own = features[entry] if entry < np.uint64(len(features)) else len(origin)
        feature, value = np.uint64(min(own, frame.shifted[shift])), 0.0
        if feature >= np.uint64(len(origin)):
            return at
        if feature == np.uint64(own):
            value, entry = values[entry], entry + np.uint64(1)
        if feature == np.uint64(frame.shifted[shift]):
            value, shift = value - origin[feature], shift + np.uint64(1)
        at = _append(samples, at, frame, feature, value * scale, rare)


@compiled
def encode(
    rows: Rows,
    chosen: NDArray,
    frame: Frame,
    transform: Transform,
    samples: Samples,
    first: int,
    room: int,
) -> None:
    """Writes the `chosen` rows as the samples from `first` on, and their entries from `room` on."""
    end, bounds, n_slots = np.uint64(room), frame.bounds, len(frame.slotted)
    for sample in range(first, first + len(chosen)):
        start = at = end
        for turn in range(2 if bounds[-1] > n_slots else 1):
            row = chosen[sample - first]
            end = _append_row(rows, row, frame, transform.scale, turn == 1, samples, end)
        for chunk in range(len(bounds)):
            if samples.is_full:
                at = start + np.uint64(bounds[chunk])
            while not samples.is_full and at < end and samples.features[at] < bounds[chunk]:
                at += np.uint64(1)
            samples.starts[sample, chunk] = at

        samples.norms[sample] = _norm(samples.values[start:end], transform.is_l1)
        offset = transform.constant + transform.norm_weight * samples.norms[sample]
        if transform.origin_weight:
            for entry in range(start, end):
                feature = _feature(frame, feature_of(samples, sample, entry))
                offset += transform.origin_weight * frame.origin[feature] * samples.values[entry]
        samples.offsets[sample] = offset


@compiled
def write_dense(samples: Samples, frame: Frame, first: int, out: NDArray) -> None:
    """Writes the samples from `first` on as rows, each of which ends with its offset and a 1."""
    for sample in range(first, first + len(out)):
        row = out[sample - first]
        row[:] = 0.0
        for entry in entries(samples, sample, 0, -1):
            row[_feature(frame, feature_of(samples, sample, entry))] = samples.values[entry]
        row[-2], row[-1] = samples.offsets[sample], 1.0
