"""Newton steps on a block's free variables, for the ill-conditioned problems where SMO crawls.

With the other variables held, the objective is a quadratic on a face of the box. Each step goes
towards that quadratic's minimum until a variable reaches its bound and leaves the face.
"""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.block_rows import BlockRows
from fastsmo._compiled.jit import compiled, inlined, internal, summing
from fastsmo._compiled.selection import Variables
from fastsmo._compiled.simd import load, multiply_add, splat, store, width
from fastsmo._compiled.smo import Block, update_bars

STIFFNESS = 1e3  # of the penalty that holds each group's sum, relative to the kernel


@inlined
def _add_scaled(to: NDArray, factor: float, source: NDArray, start: int, end: int) -> None:
    for at in range(np.uint64(start), np.uint64(end)):
        to[at] += factor * source[at]


@summing
def _dot(first: NDArray, second: NDArray, start: int, end: int) -> float:
    total = 0.0
    for at in range(np.uint64(start), np.uint64(end)):
        total += first[at] * second[at]
    return total


@internal
def _factorise(matrix: NDArray, size: int) -> bool:
    """Cholesky in place: the upper triangle becomes U, with UᵀU = matrix. False if it fails."""
    half = width(matrix)
    for row in range(size):
        pivots = matrix[row]
        for at in range(row // (2 * half) * 2 * half, size, 2 * half):
            low = high = splat(matrix, 0.0)
            for above in range(row):
                low = multiply_add(load(matrix[above], at), matrix[above, row], low)
                high = multiply_add(load(matrix[above], at + half), matrix[above, row], high)
            store(pivots, at, load(pivots, at) - low)
            store(pivots, at + half, load(pivots, at + half) - high)
        if not pivots[row] > 0:
            return False
        scale = 1 / np.sqrt(pivots[row])
        for at in range(np.uint64(row), np.uint64(size)):
            pivots[at] *= scale
    return True


@internal
def _solve(factor: NDArray, vector: NDArray, size: int) -> None:
    for row in range(size):
        vector[row] /= factor[row, row]
        _add_scaled(vector, -vector[row], factor[row], row + 1, size)
    for row in range(size - 1, -1, -1):
        vector[row] = (vector[row] - _dot(factor[row], vector, row + 1, size)) / factor[row, row]


@internal
def _remove(factor: NDArray, gone: int, size: int) -> None:
    """Makes `gone` a variable of its own, by rotating its row into the rows below."""
    spill = factor[gone]
    for row in range(gone + 1, size):
        length = np.sqrt(factor[row, row] ** 2 + spill[row] ** 2)
        cosine, sine, line = factor[row, row] / length, spill[row] / length, factor[row]
        for at in range(np.uint64(row), np.uint64(size)):
            line[at], spill[at] = (
                cosine * line[at] + sine * spill[at],
                cosine * spill[at] - sine * line[at],
            )
    for other in range(size):
        factor[other, gone] = spill[other] = 0.0
    spill[gone] = 1.0


@internal
def _balance(vector: NDArray, groups: NDArray, weights: NDArray, n_groups: int) -> None:
    """Takes a multiple of `weights` off each group of `vector`, so that the group sums to zero."""
    for group in range(n_groups):
        total = weight = 0.0
        for at in range(len(groups)):
            if groups[at] == group:
                total, weight = total + vector[at], weight + weights[at]
        for at in range(len(groups)):
            if groups[at] == group:
                vector[at] -= total * weights[at] / weight


@compiled
def descend_face(
    variables: Variables,
    block: Block,
    rows: BlockRows,
    free: NDArray,
    groups: NDArray,
    typical: float,
    ridge: float,
    factor: NDArray,
    vectors: NDArray,
    max_steps: int,
) -> None:
    """Moves the `free` members, whose rows are made. `factor` and `vectors` are zeroed scratch.

    The ridge, relative to each diagonal entry, outweighs the kernel's rounding. It also makes the
    quadratic an upper bound of the objective. `typical` is the size of a diagonal entry.
    """
    beta, lower, upper, size = variables.beta, variables.lower, variables.upper, len(free)
    slope, direction, before = vectors[0], vectors[1], vectors[2]
    softness, ones = vectors[3], vectors[4]
    for at, member in enumerate(free):
        row = rows.matrix[rows.place_of[member]]
        for other in range(at, size):
            is_tied = groups[other] == groups[at]
            factor[at, other] = row[free[other]] + STIFFNESS * typical * is_tied
        softness[at] = 1 / max(abs(row[member]), typical)
        factor[at, at] += ridge / softness[at]
        slope[at], before[at], ones[at] = block.residual[member], beta[block.members[member]], 1.0
    if not _factorise(factor, size):
        return

    for _ in range(max_steps):
        _balance(slope, groups, ones, len(block.rise_bar))
        for at in range(size):
            direction[at] = slope[at]
        _solve(factor, direction, size)
        _balance(direction, groups, softness, len(block.rise_bar))
        length, blocker, stop = 1.0, -1, 0.0
        for at in range(size):
            variable = block.members[free[at]]
            bound = upper[variable] if direction[at] > 0 else lower[variable]
            if direction[at] != 0 and (bound - beta[variable]) / direction[at] < length:
                length, blocker, stop = (bound - beta[variable]) / direction[at], at, bound
        for at in range(size):
            variable = block.members[free[at]]
            value = stop if at == blocker else beta[variable] + length * direction[at]
            beta[variable] = min(max(value, lower[variable]), upper[variable])
            slope[at] *= 1 - length
        if blocker < 0:
            break
        _remove(factor, blocker, size)
        slope[blocker], groups[blocker] = 0.0, -1

    change = vectors[5]  # summed in float64, as the terms are far larger than their sum
    for at, member in enumerate(free):
        direction[at] = beta[block.members[member]] - before[at]
        _add_scaled(change, direction[at], rows.matrix[rows.place_of[member]], 0, len(change))
    gain = 0.0
    for at, member in enumerate(free):
        gain += direction[at] * (block.residual[member] - change[member] / 2)
    for at, member in enumerate(free):
        if not gain > 0:  # rounding has won
            beta[block.members[member]] = before[at]
        update_bars(variables, block, member)
    for member in range(len(change) if gain > 0 else 0):
        block.residual[member] -= change[member]
