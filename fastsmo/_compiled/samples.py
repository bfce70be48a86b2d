"""The one form in which tiles read data: shifted and scaled rows, cut into chunks of features."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined, internal, summing

Index = int | np.uint64  # an unsigned one spares a loop Numba's test for negative indices


class Rows(NamedTuple):
    """A view of the caller's matrix. It is CSR, or full with one list of features for all rows."""

    values: NDArray
    features: NDArray
    starts: NDArray
    ends: NDArray
    is_full: bool


class Frame(NamedTuple):
    """Where features are measured from, and how samples number them: the rare ones come last."""

    origin: NDArray
    shifted: NDArray  # the features that a sample may hold though its row does not, then infinity
    numbers: NDArray
    numbered_origin: NDArray
    bounds: NDArray  # of the chunks, as numbers. The last chunk holds the rare features.


class Folding(NamedTuple):
    """How a row x becomes a sample: v = scale * (x - origin), and an offset made from v."""

    scale: float
    norm_weight: float = 0.0  # offset = norm_weight * v.v + origin_weight * v.origin + constant
    origin_weight: float = 0.0
    constant: float = 0.0


class Samples(NamedTuple):
    values: NDArray
    features: NDArray
    starts: NDArray  # (samples, chunks + 1): where each chunk of each sample starts
    is_full: bool  # zeros are kept, and all samples share one list of features
    offsets: NDArray
    norms: NDArray  # v.v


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


@summing
def _squared_norm(values: NDArray) -> float:
    total = 0.0
    for index in range(len(values)):
        total += np.float64(values[index]) ** 2
    return total


@inlined
def _append(samples: Samples, at: np.uint64, number: int, value: float, wanted: tuple) -> np.uint64:
    samples.values[at] = value
    if samples.is_full:
        return at + np.uint64(1)
    samples.features[at] = number
    return at + np.uint64((value != 0) & (wanted[0] <= number) & (number < wanted[1]))


@internal
def _append_row(
    rows: Rows, row: int, frame: Frame, scale: float, wanted: tuple, samples: Samples, at: np.uint64
) -> np.uint64:
    """Writes the values whose numbers are in the `wanted` span, and returns where they end."""
    (features, values), origin, numbers = row_of(rows, row), frame.origin, frame.numbers
    if len(values) == len(origin):  # nothing to merge
        for index in range(len(values)):
            value = (values[index] - origin[index]) * scale
            at = _append(samples, at, numbers[index], value, wanted)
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
        at = _append(samples, at, numbers[feature], value * scale, wanted)


@compiled
def encode(
    rows: Rows,
    chosen: NDArray,
    frame: Frame,
    folding: Folding,
    samples: Samples,
    first: int,
    room: int,
) -> None:
    """Writes the `chosen` rows as the samples from `first` on, and their entries from `room` on."""
    end, bounds = np.uint64(room), frame.bounds
    for sample in range(first, first + len(chosen)):
        start = at = end
        for wanted in (bounds[0], bounds[-2]), (bounds[-2], bounds[-1]):
            if wanted[0] < wanted[1]:
                row = chosen[sample - first]
                end = _append_row(rows, row, frame, folding.scale, wanted, samples, end)
        for chunk in range(len(bounds)):
            if samples.is_full:
                at = start + np.uint64(bounds[chunk])
            while not samples.is_full and at < end and samples.features[at] < bounds[chunk]:
                at += np.uint64(1)
            samples.starts[sample, chunk] = at

        samples.norms[sample] = _squared_norm(samples.values[start:end])
        offset = folding.constant + folding.norm_weight * samples.norms[sample]
        if folding.origin_weight:
            for entry in range(start, end):
                toward = frame.numbered_origin[feature_of(samples, sample, entry)]
                offset += folding.origin_weight * toward * samples.values[entry]
        samples.offsets[sample] = offset
