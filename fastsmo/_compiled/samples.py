"""The one form in which tiles read data: shifted and scaled rows, cut into chunks of features."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined, summing


class Rows(NamedTuple):
    """A view of the caller's matrix. It is CSR, or full with one list of features for all rows."""

    values: NDArray
    features: NDArray
    starts: NDArray
    ends: NDArray
    is_full: bool


class Frame(NamedTuple):
    """How a row x becomes a sample: v = scale * (x - origin), and an offset made from v."""

    origin: NDArray
    shifted: NDArray  # the features that a sample may hold though its row does not, then infinity
    scale: float
    chunk_width: int  # features are taken in chunks, so that a strip's share stays in cache
    norm_weight: float  # offset = norm_weight * v.v + origin_weight * v.origin + constant
    origin_weight: float
    constant: float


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
def entries(samples: Samples, sample: int, first_chunk: int, end_chunk: int) -> range:
    # Unsigned indices spare the loop Numba's test for negative ones.
    starts = samples.starts
    return range(np.uint64(starts[sample, first_chunk]), np.uint64(starts[sample, end_chunk]))


@inlined
def feature_of(samples: Samples, sample: int, entry: int) -> int:
    first = samples.starts[sample, 0] if samples.is_full else 0
    return samples.features[np.uint64(entry) - np.uint64(first)]


@summing
def _squared_norm(values: NDArray) -> float:
    total = 0.0
    for index in range(len(values)):
        total += np.float64(values[index]) ** 2
    return total


@inlined
def _append(samples: Samples, at: np.uint64, feature: int, value: float) -> np.uint64:
    samples.values[at] = value
    if samples.is_full:
        return at + np.uint64(1)
    samples.features[at] = feature
    return at + np.uint64(value != 0)


@compiled
def encode(
    rows: Rows, chosen: NDArray, frame: Frame, samples: Samples, first: int, room: int
) -> None:
    """Writes the `chosen` rows as the samples from `first` on, and their entries from `room` on."""
    at, one, origin = np.uint64(room), np.uint64(1), frame.origin
    for sample in range(first, first + len(chosen)):
        features, values = row_of(rows, chosen[sample - first])
        starts = samples.starts[sample]
        entry = shift = np.uint64(0)
        for chunk in range(len(starts) - 1):
            starts[chunk] = at
            end = min((chunk + 1) * frame.chunk_width, len(origin))
            if len(values) == len(origin):  # nothing to merge
                for index in range(np.uint64(min(chunk * frame.chunk_width, end)), np.uint64(end)):
                    at = _append(samples, at, index, (values[index] - origin[index]) * frame.scale)
                continue
            while True:
                own = features[entry] if entry < np.uint64(len(features)) else end
                feature, value = min(own, frame.shifted[shift]), 0.0
                if feature >= end:
                    break
                if feature == own:
                    value, entry = values[entry], entry + one
                if feature == frame.shifted[shift]:
                    value, shift = value - origin[feature], shift + one
                at = _append(samples, at, feature, value * frame.scale)
        starts[-1] = at

        samples.norms[sample] = _squared_norm(samples.values[starts[0] : starts[-1]])
        offset = frame.constant + frame.norm_weight * samples.norms[sample]
        if frame.origin_weight:
            for written in entries(samples, sample, 0, -1):
                toward = origin[feature_of(samples, sample, written)]
                offset += frame.origin_weight * toward * samples.values[written]
        samples.offsets[sample] = offset
