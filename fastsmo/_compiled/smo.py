"""Sequential minimal optimisation over one block of variables.

Pairs are chosen with second-order information, after Fan, Chen and Lin, "Working set selection
using second order information for training support vector machines", JMLR 6, 2005.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled import simd
from fastsmo._compiled.block_rows import BlockRows, Source, fetch
from fastsmo._compiled.jit import compiled, inlined, shared
from fastsmo._compiled.selection import Variables, reaches
from fastsmo._compiled.simd import first_at_least, load, maximum, multiply_add, splat, store, width

# Scores this close, relatively, are a tie, and the first wins. Rounding then does not steer the
# path, so a kernel gives the same model whether it is built in, precomputed or a function.
TIE = 1e-5
# Vectors of scores that share a record. Keeping every score would push the rest out of L1.
STRETCH = np.uint64(8)
MOST_LINES = 7  # in a block with two groups
PATIENCE = 8  # steps from one search for the gap to the next, which takes a pass of its own


class Block(NamedTuple):
    """The block's own copy of what SMO scans, padded to whole vectors."""

    members: NDArray  # indices of the variables, and -1 for a place that is not in use
    residual: NDArray  # less the group's bias, so that float32 keeps the digits that matter
    diagonal: NDArray
    records: NDArray  # a pass's best scores so far, after each stretch
    rise_bar: NDArray  # (groups, members): 0 where a member of the group may rise, else infinity
    fall_bar: NDArray  # likewise, but the diagonal for 0, which spares the search a load


@shared
def lay_out_block(members: NDArray, memory: NDArray, length: int, n_groups: int) -> Block:
    """`memory` has room for `MOST_LINES` lines of this length."""
    lines = memory[: (3 + 2 * n_groups) * length].reshape(3 + 2 * n_groups, length)
    rise_bar, fall_bar = lines[3 : 3 + n_groups], lines[3 + n_groups :]
    return Block(members, lines[0], lines[1], lines[2], rise_bar, fall_bar)


@inlined
def update_bars(variables: Variables, block: Block, member: int) -> None:
    variable = block.members[member]
    group, beta = variables.group[variable], variables.beta[variable]
    may_rise, may_fall = beta < variables.upper[variable], beta > variables.lower[variable]
    block.rise_bar[group, member] = 0.0 if may_rise else np.inf
    block.fall_bar[group, member] = block.diagonal[member] if may_fall else np.inf


@compiled
def open_block(
    variables: Variables, diagonal: NDArray, samples: NDArray, biases: NDArray, block: Block
) -> None:
    for member in range(len(block.residual)):
        block.residual[member] = block.diagonal[member] = 0.0
        for group in range(len(biases)):
            block.rise_bar[group, member] = block.fall_bar[group, member] = np.inf
    for member, variable in enumerate(block.members):
        if variable < 0:
            continue
        sample = variable % len(variables.output)
        residual = variables.target[variable] - variables.output[sample]
        block.residual[member] = residual - biases[variables.group[variable]]
        block.diagonal[member] = diagonal[samples[sample]]
        update_bars(variables, block, member)


@inlined
def _note_record(block: Block, at: int, record: Any) -> None:
    store(block.records, np.int64(np.uint64(at) // STRETCH) & -width(block.records), record)


@inlined
def _from_record(block: Block, threshold: float) -> range:
    """Where to look for the first score that reaches `threshold`."""
    records, step = block.records, width(block.records)
    for at in range(0, len(records), step):
        if first_at_least(load(records, at), threshold) < step:
            return range(at * np.int64(STRETCH), len(records), step)
    return range(0, 0, step)


@inlined
def _move(block: Block, step: float, rising: NDArray, falling: NDArray, group: int) -> float:
    """Applies a step to the residuals. Returns the largest in `group` that may rise."""
    residual, bar = block.residual, block.rise_bar[group]
    top = splat(residual, -np.inf)
    for at in range(0, len(residual), width(residual)):
        moved = multiply_add(load(falling, at) - load(rising, at), step, load(residual, at))
        store(residual, at, moved)
        top = maximum(moved - load(bar, at), top)
        _note_record(block, at, top)
    return simd.largest(top)


@inlined
def _first_rising(block: Block, group: int, threshold: float) -> int:
    for at in _from_record(block, threshold):
        lane = first_at_least(load(block.residual, at) - load(block.rise_bar[group], at), threshold)
        if lane < width(block.residual):
            return at + lane
    return -1


@inlined
def _rate(block: Block, terms: tuple, row: NDArray, bar: NDArray, at: int) -> Any:
    """For a vector of partners: slope² / curvature, which is how far the objective would fall."""
    top, own, flattest = terms
    slope = top - load(block.residual, at)
    curvature = maximum(multiply_add(load(row, at), -2.0, own + load(bar, at)), flattest)
    return slope * simd.magnitude(slope) * simd.rough_reciprocal(curvature)


@inlined
def _best_partner(block: Block, first: int, row: NDArray, group: int, flattest: float) -> int:
    """The partner that lowers the objective most, to within an eighth. -1 if none does."""
    bar, terms = block.fall_bar[group], (block.residual[first], row[first], flattest)
    best = splat(bar, 0.0)
    for at in range(0, len(bar), width(bar)):
        best = maximum(_rate(block, terms, row, bar, at), best)
        _note_record(block, at, best)
    threshold = simd.largest(best) * (1 - TIE)
    if threshold > 0:
        for at in _from_record(block, threshold):
            lane = first_at_least(_rate(block, terms, row, bar, at), threshold)
            if lane < width(bar):
                return at + lane
    return -1


@inlined
def _steepest_slope(block: Block, first: int, group: int) -> float:
    top, bar, steepest = block.residual[first], block.fall_bar[group], splat(block.residual, 0.0)
    for at in range(0, len(bar), width(bar)):
        barred = load(bar, at) - load(block.diagonal, at)
        steepest = maximum(top - load(block.residual, at) - barred, steepest)
    return simd.largest(steepest)


@compiled
def take_steps(
    variables: Variables,
    block: Block,
    rows: BlockRows,
    source: Source,
    flattest: float,
    tol: float,
    max_steps: int,
) -> tuple[int, float]:
    """Updates pairs until each group's gap is within `tol`. Returns how many, and the last gap.

    The groups take turns. A curvature under `flattest` is rounding, and counts as `flattest`.
    """
    beta, lower, upper = variables.beta, variables.lower, variables.upper
    n_groups = len(block.rise_bar)
    n_steps = n_settled = next_search = unsettled = 0
    group = 0 * n_groups  # a literal would compile the passes twice
    rising = falling = block.diagonal
    step = last_gap = 0.0
    while True:
        top = _move(block, step, rising, falling, group)
        if n_steps == max_steps or n_settled == n_groups:
            return n_steps, last_gap
        step, gap, second = 0.0, 0.0, -1
        first = _first_rising(block, group, top - TIE * tol) if top > -np.inf else -1
        if first >= 0:
            rising = rows.matrix[fetch(rows, source, first)]
            second = _best_partner(block, first, rising, group, flattest)
        if second >= 0:  # the gap is no less than this pair's slope
            gap = block.residual[first] - block.residual[second]
            if gap <= tol and (n_steps >= next_search or group != unsettled):
                gap = _steepest_slope(block, first, group)
                if gap > tol:
                    unsettled, next_search = group, n_steps + PATIENCE
                else:
                    second = -1
        last_gap = max(gap, last_gap) if n_settled else gap
        n_settled += 1
        if second >= 0:
            falling = rows.matrix[fetch(rows, source, second)]
            i, j = block.members[first], block.members[second]
            slope = np.float64(block.residual[first]) - block.residual[second]
            curvature = np.float64(rising[first]) + falling[second] - 2.0 * rising[second]
            room_up, room_down = upper[i] - beta[i], beta[j] - lower[j]
            step = min(slope / max(curvature, flattest), room_up, room_down)
            beta[i] = upper[i] if reaches(beta[i], step, room_up) else beta[i] + step
            beta[j] = lower[j] if reaches(beta[j], step, room_down) else beta[j] - step
            update_bars(variables, block, first)
            update_bars(variables, block, second)
            n_steps, n_settled = n_steps + 1, 0
        group = group + 1 if group + 1 < n_groups else 0
