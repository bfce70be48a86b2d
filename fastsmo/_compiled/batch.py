"""Many small problems in one call: their warm starts, and their solutions."""

from typing import NamedTuple

from numpy.typing import NDArray

from fastsmo._compiled.block_rows import BlockRows, Source, fetch, lay_out_rows, narrowed
from fastsmo._compiled.jit import compiled, internal, pasted
from fastsmo._compiled.panels import padded_width
from fastsmo._compiled.selection import BOTTOM, TOP, Variables, find_biases, find_extremes, reaches
from fastsmo._compiled.smo import lay_out_block, open_block, take_steps
from fastsmo._compiled.tiles import Weights

N_STAGES = 8  # the gap is noted this many times on its way down


class Batch(NamedTuple):
    """Problems of one formulation, end to end."""

    variables: Variables
    seen: NDArray  # the β that the outputs are up to date with
    members: NDArray  # each variable's row of the Gram matrix
    starts: NDArray  # of each problem's variables
    tols: NDArray
    max_steps: NDArray


class Space(NamedTuple):
    """Scratch memory for the largest problem."""

    counting: NDArray  # 0, 1, 2, ...
    lines: NDArray
    matrix: NDArray
    place_of: NDArray
    extremes: NDArray
    epsilon: float


@pasted
def _variables(every: Variables, own: slice) -> Variables:
    sides = len(every.beta) // len(every.output)
    output = every.output[own.start // sides : own.stop // sides]
    bounds = every.lower[own], every.upper[own]
    return Variables(every.target[own], *bounds, every.group[own], every.beta[own], output)


@internal
def _refresh(
    variables: Variables,
    seen: NDArray,
    rows: BlockRows,
    source: Source,
    space: Space,
    biases: NDArray,
) -> float:
    """Brings the outputs up to date from those of `seen`. Finds the biases, and the gap."""
    output, gap = variables.output, 0.0
    for member, beta in enumerate(variables.beta):
        change, seen[member] = beta - seen[member], beta
        if change:
            row = rows.matrix[fetch(rows, source, member)]
            for sample in range(len(output)):
                output[sample] += change * row[sample]
    find_extremes(variables, space.counting[: len(output)], space.extremes)
    find_biases(variables, space.extremes, biases)
    for group in range(len(biases)):
        gap = max(gap, space.extremes[group, TOP] - space.extremes[group, BOTTOM])
    return gap


@compiled
def solve_all(
    batch: Batch,
    diagonal: NDArray,
    every_row: Source,
    space: Space,
    biases: NDArray,
    histories: NDArray,
) -> None:
    """A history gets steps and gap: at the start, after each stage, and at the end."""
    for index, tol in enumerate(batch.tols):
        own, history = slice(batch.starts[index], batch.starts[index + 1]), histories[index]
        variables, members = _variables(batch.variables, own), batch.members[own]
        length = padded_width(len(members), space.lines)
        block = lay_out_block(space.counting[: len(members)], space.lines, length, biases.shape[1])
        rows = lay_out_rows(space.matrix, space.place_of, len(members), length)
        source, seen = narrowed(every_row, members), batch.seen[own]
        first_gap = _refresh(variables, seen, rows, source, space, biases[index])
        history[0, 0], history[0, 1] = 0, first_gap
        open_block(variables, diagonal, members, biases[index], block)
        n_steps, flattest = 0, 1e-30
        for entry in block.diagonal:
            flattest += space.epsilon * abs(entry) / len(members)
        for stage in range(1, len(history)):
            share, most = stage / (len(history) - 1), batch.max_steps[index] - n_steps
            goal = max(tol, first_gap ** (1 - share) * tol**share)
            taken, gap = take_steps(variables, block, rows, source, flattest, goal, most)
            n_steps += taken
            history[stage, 0], history[stage, 1] = n_steps, gap
        history[-1, 1] = _refresh(variables, seen, rows, source, space, biases[index])


@compiled
def look_up(
    earlier: Weights, first: int, starts: NDArray, vectors: NDArray, zeros: NDArray, found: NDArray
) -> None:
    """Each sample's coefficient in its own problem, where the problems count from `first`.

    `zeros` has a place for each vector, and a last one for the samples whose vector is -1.
    """
    for problem in range(len(starts) - 1):
        terms = range(earlier.starts[first + problem], earlier.starts[first + problem + 1])
        for term in terms:
            zeros[earlier.positions[term]] = earlier.values[term]
        for at in range(starts[problem], min(starts[problem + 1], len(found))):
            found[at] = zeros[vectors[at]]
        for term in terms:
            zeros[earlier.positions[term]] = 0.0


@pasted
def _make_feasible(
    beta: NDArray, lower: NDArray, upper: NDArray, groups: NDArray, sums: NDArray
) -> None:
    """Clips `beta`, and restores each group's sum by changing few variables."""
    for at in range(len(beta)):
        beta[at] = min(max(beta[at], lower[at]), upper[at])
    for group in range(len(sums)):
        excess, size = -sums[group], 0.0
        for at in range(len(beta)):
            if groups[at] == group:
                excess, size = excess + beta[at], size + abs(beta[at])
        for shrinking_only in True, False:  # coefficients in use give way before new ones are made
            for at in range(len(beta)):
                if abs(excess) <= 1e-14 * size:
                    break
                if groups[at] != group or (shrinking_only and beta[at] * excess <= 0):
                    continue
                stop = 0.0 if shrinking_only else lower[at] if excess > 0 else upper[at]
                is_spent = reaches(beta[at], abs(excess), abs(beta[at] - stop))
                moved = stop if is_spent else beta[at] - excess
                excess, beta[at] = excess - (beta[at] - moved), moved


@compiled
def make_all_feasible(
    beta: NDArray, lower: NDArray, upper: NDArray, groups: NDArray, sums: NDArray, starts: NDArray
) -> None:
    for problem in range(len(sums)):
        own = slice(starts[problem], starts[problem + 1])
        _make_feasible(beta[own], lower[own], upper[own], groups[own], sums[problem])
