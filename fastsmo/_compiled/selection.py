"""Passes over all active variables: their KKT gap, the next block, and which may rest.

With residual = target - Kβ, a group is optimal when no residual whose variable may rise is above
one whose variable may fall. The *top* is the largest of the former, the *bottom* the smallest of
the latter, and the gap is their difference.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined

TOP, BOTTOM = 0, 1
BINS = 512  # violations are ranked to this resolution, which takes no sorting
CLEAR_BINS = int(0.3 * BINS)  # up to a little past halfway from one extreme to the other
SLACK = 1e-12  # of a variable; the rounding of a group's sum can leave about this much


class Variables(NamedTuple):
    """Variable v belongs to sample v % len(output)."""

    target: NDArray
    lower: NDArray
    upper: NDArray
    group: NDArray
    beta: NDArray
    output: NDArray  # Kβ, for each sample


@inlined
def reaches(beta: float, step: float, room: float) -> bool:
    """Whether a step all but reaches the bound. A β left free by rounding sets the intercept."""
    return room <= step + SLACK * (abs(beta) + step)


@inlined
def _sides(variables: Variables, first: int, sample: int) -> tuple[float, float, int]:
    """A variable's residual as it counts towards the top and the bottom, and its group."""
    at = np.uint64(first + sample)
    residual, beta = variables.target[at] - variables.output[np.uint64(sample)], variables.beta[at]
    rising = residual if beta < variables.upper[at] else -np.inf
    falling = residual if beta > variables.lower[at] else np.inf
    return rising, falling, variables.group[at]


@compiled
def find_extremes(variables: Variables, active: NDArray, extremes: NDArray) -> None:
    """Writes each group's top and bottom over the `active` samples."""
    for wanted in range(len(extremes)):
        top, bottom = -np.inf, np.inf
        for first in range(0, len(variables.beta), len(variables.output)):
            for sample in active:
                rising, falling, group = _sides(variables, first, sample)
                top = max(top, rising if group == wanted else -np.inf)
                bottom = min(bottom, falling if group == wanted else np.inf)
        extremes[wanted, TOP], extremes[wanted, BOTTOM] = top, bottom


@compiled
def find_biases(variables: Variables, extremes: NDArray, biases: NDArray) -> None:
    """The mean residual of each group's free variables, or else the middle of its extremes."""
    for wanted in range(len(biases)):
        total = count = 0.0
        for first in range(0, len(variables.beta), len(variables.output)):
            for sample in range(len(variables.output)):
                rising, falling, group = _sides(variables, first, sample)
                if rising == falling and group == wanted:
                    total, count = total + rising, count + 1
        for end in extremes[wanted, : 0 if count else 2]:
            if abs(end) < np.inf:  # or nothing can move that way
                total, count = total + end, count + 1
        biases[wanted] = total / max(count, 1.0)


@compiled
def find_clearance(
    variables: Variables, active: NDArray, extremes: NDArray, clearance: NDArray
) -> None:
    """How far each active sample's output may move before it violates against the extremes."""
    for position, sample in enumerate(active):
        least = np.inf
        for first in range(0, len(variables.beta), len(variables.output)):
            rising, falling, group = _sides(variables, first, sample)
            up = extremes[group, BOTTOM] - rising if rising > -np.inf else np.inf
            down = falling - extremes[group, TOP] if falling < np.inf else np.inf
            least = min(least, up, down)
        clearance[position] = least


@compiled
def choose_violators(
    variables: Variables,
    active: NDArray,
    extremes: NDArray,
    quota: int,
    spread: float,
    ranks: NDArray,
    counts: NDArray,
    dues: NDArray,
    chosen: NDArray,
) -> None:
    """Marks about `quota` more variables in `chosen`, on each side of each group.

    They are the worst violators, but for a share `spread` that is drawn from all the clear ones.
    Scratch memory: `ranks` for each variable, and zeros in `counts` (sides, BINS + 1) and `dues`
    (sides, 2). The first bin has its own dues, so that one of the very worst is always taken.
    """
    for first in range(0, len(variables.beta), len(variables.output)):
        for sample in active:
            rising, falling, group = _sides(variables, first, sample)
            top, bottom = extremes[group, TOP], extremes[group, BOTTOM]
            below_top, above_bottom = top - rising, falling - bottom
            # Ranks reach to twice the gap, as near misses often violate once the block has moved.
            rank = min(below_top, above_bottom) * (BINS / 2) / (top - bottom)
            wanted = top > bottom and rank < BINS and not chosen[first + sample]
            side, bucket = 2 * group + (above_bottom < below_top), int(rank) if wanted else BINS
            counts[side, bucket] += 1
            ranks[first + sample] = side * (BINS + 1) + bucket

    for side in range(len(counts)):  # each count becomes the share of its bin to take
        n_clear = 1.0
        for bucket in range(CLEAR_BINS):
            n_clear += counts[side, bucket]
        sprinkle = min(1.0, quota * spread / n_clear)
        n_worst = quota - sprinkle * (n_clear - 1)
        for bucket in range(BINS):
            share = n_worst / max(counts[side, bucket], 1.0) + sprinkle * (bucket < CLEAR_BINS)
            n_worst = max(0.0, n_worst - counts[side, bucket])
            counts[side, bucket] = min(1.0, share)
        counts[side, BINS] = 0.0
    for first in range(0, len(variables.beta), len(variables.output)):
        for sample in active:
            share = counts.flat[ranks[first + sample]]
            if share > 0:  # a bin is thinned evenly, since rows often come sorted
                side, bucket = divmod(ranks[first + sample], BINS + 1)
                due = dues[side, min(bucket, 1)] - share
                chosen[first + sample] = due < 0
                dues[side, min(bucket, 1)] = due + (due < 0)
