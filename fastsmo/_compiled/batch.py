"""Many small problems in one call. Each is a single block, and Python would outlast its work."""

from typing import NamedTuple

from numpy.typing import NDArray

from fastsmo._compiled.block_rows import BlockRows, Computed, Gathered, fetch, narrowed
from fastsmo._compiled.folds import N_FOLDS, Folds, leave_out, note_changes
from fastsmo._compiled.jit import compiled, internal, pasted
from fastsmo._compiled.selection import BOTTOM, TOP, Variables, find_extremes, find_levels
from fastsmo._compiled.simd import width
from fastsmo._compiled.smo import Block, open_block, take_steps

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


class Work(NamedTuple):
    """One problem's block, with no rows yet, and when to stop."""

    block: Block
    rows: BlockRows
    source: Computed | Gathered
    space: Space
    tol: float
    max_steps: int
    diagonal: NDArray
    samples: NDArray


@pasted
def _open(
    batch: Batch, index: int, diagonal: NDArray, source: Computed | Gathered, space: Space
) -> tuple[Variables, Work]:
    own, every = slice(batch.starts[index], batch.starts[index + 1]), batch.variables
    sides, members = len(every.beta) // len(every.output), batch.members[own]
    output = every.output[own.start // sides : own.stop // sides]
    variables = Variables(
        every.target[own],
        every.lower[own],
        every.upper[own],
        every.group[own],
        every.beta[own],
        output,
    )
    size, lanes, n_groups = len(members), 2 * width(space.lines), len(space.extremes)
    length = (size + lanes - 1) // lanes * lanes
    lines = space.lines[: (3 + 2 * n_groups) * length].reshape(3 + 2 * n_groups, length)
    bars = lines[3 : 3 + n_groups], lines[3 + n_groups :]
    block = Block(space.counting[:size], lines[0], lines[1], lines[2], bars[0], bars[1])
    rows = BlockRows(
        space.matrix[: size * length].reshape(size, length), space.place_of[: size + 1]
    )
    for member in range(size):
        rows.place_of[member] = -1
    rows.place_of[size] = 0
    own_source, tol, most = narrowed(source, members), batch.tols[index], batch.max_steps[index]
    return variables, Work(block, rows, own_source, space, tol, most, diagonal, members)


@internal
def _survey(variables: Variables, seen: NDArray, work: Work, levels: NDArray) -> float:
    """Brings the outputs up to date from those of `seen`. Finds the levels, and the gap."""
    output, space, gap = variables.output, work.space, 0.0
    for member, beta in enumerate(variables.beta):
        change, seen[member] = beta - seen[member], beta
        if change:
            row = work.rows.matrix[fetch(work.rows, work.source, member)]
            for sample in range(len(output)):
                output[sample] += change * row[sample]
    find_extremes(variables, space.counting[: len(output)], space.extremes)
    find_levels(variables, space.extremes, levels)
    for group in range(len(levels)):
        gap = max(gap, space.extremes[group, TOP] - space.extremes[group, BOTTOM])
    return gap


@pasted
def _settle(
    variables: Variables, seen: NDArray, work: Work, levels: NDArray, history: NDArray
) -> None:
    """`history` gets steps and gap: at the start, after each stage, and at the end."""
    block, rows, source, space, tol, max_steps, diagonal, samples = work
    first_gap, n_steps, flattest = _survey(variables, seen, work, levels), 0, 1e-30
    history[0, 0], history[0, 1] = 0, first_gap
    open_block(variables, diagonal, samples, levels, block)
    for entry in block.diagonal:
        flattest += space.epsilon * abs(entry) / len(block.members)
    for stage in range(1, len(history)):
        share = stage / (len(history) - 1)
        goal = max(tol, first_gap ** (1 - share) * tol**share)
        taken, gap = take_steps(variables, block, rows, source, flattest, goal, max_steps - n_steps)
        n_steps += taken
        history[stage, 0], history[stage, 1] = n_steps, gap
    history[-1, 1] = _survey(variables, seen, work, levels)


@compiled
def settle_all(
    batch: Batch,
    diagonal: NDArray,
    source: Computed | Gathered,
    space: Space,
    levels: NDArray,
    histories: NDArray,
) -> None:
    for index in range(len(batch.tols)):
        variables, work = _open(batch, index, diagonal, source, space)
        seen = batch.seen[batch.starts[index] : batch.starts[index + 1]]
        _settle(variables, seen, work, levels[index], histories[index])


@compiled
def cross_validate_all(
    batch: Batch,
    diagonal: NDArray,
    source: Computed | Gathered,
    space: Space,
    every_fold: Folds,
    scratch: NDArray,
    history: NDArray,
) -> None:
    """The folds of a problem share its rows. `scratch` has six lines of the largest's length."""
    for index in range(len(batch.tols)):
        full, work = _open(batch, index, diagonal, source, space)
        size, span = len(full.beta), slice(batch.starts[index], batch.starts[index + 1])
        fold_of, counts, changes, zero = every_fold
        folds = Folds(fold_of[span], counts[span], changes[span], zero)
        lower, upper, beta = scratch[0][:size], scratch[1][:size], scratch[2][:size]
        rest = Variables(full.target, lower, upper, full.group, beta, scratch[3][:size])
        seen, levels = scratch[4][:size], scratch[5][:1]
        for fold in range(N_FOLDS):
            if leave_out(full, folds, fold, rest):
                for at in range(size):
                    seen[at], rest.output[at] = full.beta[at], full.output[at]
                _settle(rest, seen, work, levels, history)
                note_changes(full, folds, fold, rest.output)
