"""Sequential minimal optimisation over one block of variables.

Pairs are chosen with second-order information, after Fan, Chen and Lin, "Working set selection
using second order information for training support vector machines", JMLR 6, 2005.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.block_rows import BlockRows, Computed, Gathered, fetch
from fastsmo._compiled.jit import compiled, inlined
from fastsmo._compiled.selection import Variables
from fastsmo._compiled.simd import (
    first_at_least,
    largest,
    load,
    maximum,
    multiply_add,
    splat,
    store,
    width,
)

# Scores this close, relatively, are a tie, and the first wins. Rounding then does not steer the
# path, so a kernel gives the same model whether it is built in, precomputed or a function.
TIE = 1e-5


class Block(NamedTuple):
    """The block's own copy of what SMO scans, padded to whole vectors."""

    members: NDArray  # indices of the variables, and -1 for a place that is not in use
    residual: NDArray  # less the group's level, so that float32 keeps the digits that matter
    diagonal: NDArray
    scores: NDArray
    rise_bar: NDArray  # (groups, members): 0 where a member of the group may rise, else infinity
    fall_bar: NDArray


@inlined
def update_bars(variables: Variables, block: Block, member: int) -> None:
    variable = block.members[member]
    group, beta = variables.group[variable], variables.beta[variable]
    block.rise_bar[group, member] = 0.0 if beta < variables.upper[variable] else np.inf
    block.fall_bar[group, member] = 0.0 if beta > variables.lower[variable] else np.inf


@compiled
def open_block(
    variables: Variables, diagonal: NDArray, samples: NDArray, levels: NDArray, block: Block
) -> None:
    for member in range(len(block.residual)):
        block.residual[member] = block.diagonal[member] = 0.0
        for group in range(len(levels)):
            block.rise_bar[group, member] = block.fall_bar[group, member] = np.inf
    for member, variable in enumerate(block.members):
        if variable < 0:
            continue
        sample = variable % len(variables.output)
        residual = variables.target[variable] - variables.output[sample]
        block.residual[member] = residual - levels[variables.group[variable]]
        block.diagonal[member] = diagonal[samples[sample]]
        update_bars(variables, block, member)


@inlined
def _first_reaching(scores: NDArray, threshold: float) -> int:
    for at in range(0, len(scores), width(scores)):
        lane = first_at_least(load(scores, at), threshold)
        if lane < width(scores):
            return at + lane
    return -1


@inlined
def _move(block: Block, step: float, rising: NDArray, falling: NDArray, group: int) -> float:
    """Applies a step to the residuals. Returns the largest in `group` that may rise."""
    residual, bar = block.residual, block.rise_bar[group]
    top = splat(residual, -np.inf)
    for at in range(0, len(residual), width(residual)):
        moved = multiply_add(load(falling, at) - load(rising, at), step, load(residual, at))
        score = moved - load(bar, at)
        store(residual, at, moved)
        store(block.scores, at, score)
        top = maximum(score, top)
    return largest(top)


@inlined
def _rate_partners(
    block: Block, first: int, row: NDArray, group: int, flattest: float
) -> tuple[float, float]:
    """Scores each partner by twice the fall of the objective. Returns the best, and the gap."""
    residual, bar = block.residual, block.fall_bar[group]
    top, own = splat(residual, residual[first]), splat(residual, row[first])
    best = gap = splat(residual, 0.0)
    for at in range(0, len(residual), width(residual)):
        slope = maximum(top - load(residual, at) - load(bar, at), 0.0)
        curvature = multiply_add(load(row, at), -2.0, own + load(block.diagonal, at))
        score = slope * slope / maximum(curvature, flattest)
        store(block.scores, at, score)
        best, gap = maximum(score, best), maximum(slope, gap)
    return largest(best), largest(gap)


@compiled
def take_steps(
    variables: Variables,
    block: Block,
    rows: BlockRows,
    source: Computed | Gathered,
    flattest: float,
    tol: float,
    max_steps: int,
) -> tuple[int, float]:
    """Updates pairs until each group's gap is within `tol`. Returns how many, and the last gap.

    The groups take turns. A curvature under `flattest` is rounding, and counts as `flattest`.
    """
    beta, lower, upper = variables.beta, variables.lower, variables.upper
    n_groups = len(block.rise_bar)
    n_steps = n_settled = group = 0
    rising = falling = block.diagonal
    step = last_gap = 0.0
    while True:
        top = _move(block, step, rising, falling, group)
        if n_steps == max_steps or n_settled == n_groups:
            return n_steps, last_gap
        step = best = gap = 0.0
        first = _first_reaching(block.scores, top - TIE * tol) if top > -np.inf else -1
        if first >= 0:
            rising = rows.matrix[fetch(rows, source, first)]
            best, gap = _rate_partners(block, first, rising, group, flattest)
        last_gap = max(gap, last_gap) if n_settled else gap
        n_settled += 1
        if gap > tol and best > 0:
            second = _first_reaching(block.scores, best * (1 - TIE))
            falling = rows.matrix[fetch(rows, source, second)]
            i, j = block.members[first], block.members[second]
            slope = np.float64(block.residual[first]) - block.residual[second]
            curvature = np.float64(rising[first]) + falling[second] - 2.0 * rising[second]
            room_up, room_down = upper[i] - beta[i], beta[j] - lower[j]
            step = min(slope / max(curvature, flattest), room_up, room_down)
            # A variable that all but reaches its bound is put on it, lest rounding keep it free.
            beta[i] = upper[i] if room_up <= step * (1 + 1e-13) else beta[i] + step
            beta[j] = lower[j] if room_down <= step * (1 + 1e-13) else beta[j] - step
            update_bars(variables, block, first)
            update_bars(variables, block, second)
            n_steps, n_settled = n_steps + 1, 0
        group = group + 1 if group + 1 < n_groups else 0
