"""One block of variables taken towards its own optimum, while all others are held."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.block_rows import BlockRows, Computed, Gathered
from fastsmo._compiled.newton import descend_face
from fastsmo._compiled.panels import STRIP_BYTES
from fastsmo._compiled.selection import Variables
from fastsmo._compiled.smo import Block, open_block, take_steps
from fastsmo._solvers.gram import Gram, StoredGram
from fastsmo._solvers.problem import Problem
from fastsmo._solvers.tiling import padded

# Costs are modelled and never measured, so that every run takes the same path.
STEP_SECONDS, MEMBER_SECONDS = 80e-9, 0.07e-9  # an SMO step: fixed, and per byte of a row
NEWTON_SECONDS, FLOP_SECONDS = 40e-6, 0.12e-9  # a Newton descent: fixed, and per multiply-add
BLOCK_SECONDS = 0.02  # then the outer loop gets a turn, to shrink and to see Ctrl-C
SLOW_STEPS = 4  # steps for each free variable, from which SMO counts as crawling
DROP_ENTRIES = 3 * 10**6  # of the factor, that one descent may rework as variables reach bounds
IN_PLACE_SHARE = 0.25  # of a stored matrix; the longer steps then cost less than copying rows
MOST_FREE = 1200  # a larger factorisation would keep Ctrl-C waiting


def fits_in_place(gram: Gram, problem: Problem, n_members: int) -> bool:
    """Whether a block is so much of a stored matrix that copying its rows would not pay."""
    is_own = isinstance(gram, StoredGram) and gram.origin is not None
    is_one_sided = len(problem.start) == len(problem.samples)
    return is_own and is_one_sided and n_members > IN_PLACE_SHARE * len(gram.diagonal)


def solve_block(
    gram: Gram,
    problem: Problem,
    variables: Variables,
    members: NDArray,
    levels: NDArray,
    tol: float,
    max_steps: int,
) -> tuple[int, BlockRows | None]:
    """Moves `variables.beta[members]`. Returns the pair updates, and any rows that it computed."""
    samples, size = problem.samples[members % len(problem.samples)], len(members)
    diagonal = np.sort(np.abs(gram.diagonal[samples]))
    typical = float(diagonal[3 * size // 4] or diagonal[-1]) or 1.0
    members, rows, source = _rows_for(gram, problem, members, samples)
    length, n_groups = rows.matrix.shape[1], len(levels)
    lines = gram.workers.scratch("block", (3 + 2 * n_groups) * length, gram.dtype)
    lines = lines.reshape(-1, length)
    block = Block(
        members, lines[0], lines[1], lines[2], lines[3 : 3 + n_groups], lines[3 + n_groups :]
    )
    open_block(variables, gram.diagonal, problem.samples, levels, block)
    epsilon = float(np.finfo(gram.dtype).eps)

    step_seconds = STEP_SECONDS + MEMBER_SECONDS * length * gram.dtype.itemsize
    n_steps, seconds, burst = 0, 0.0, max(size, int(NEWTON_SECONDS / step_seconds))
    since_newton = 0
    while seconds < BLOCK_SECONDS and n_steps < max_steps:
        allowed = min(burst, max_steps - n_steps, int(BLOCK_SECONDS / step_seconds))
        taken, _ = take_steps(variables, block, rows, source, epsilon * typical, tol, allowed)
        n_steps, since_newton = n_steps + taken, since_newton + taken
        seconds += taken * step_seconds
        if taken < allowed or n_steps == max_steps:
            break
        free = np.nonzero(block.rise_bar + block.fall_bar < np.inf)[1]
        free = free[rows.place_of[free] >= 0]
        cost = NEWTON_SECONDS + FLOP_SECONDS * len(free) * (len(free) ** 2 / 6 + 3 * length)
        # Newton gets no more time than SMO has had, so at worst it doubles the work.
        due = max(SLOW_STEPS * len(free), int(cost / step_seconds))
        if since_newton >= due and 2 < len(free) <= MOST_FREE:
            _descend(variables, block, rows, free, typical, gram)
            since_newton, seconds = 0, seconds + cost
        burst = max(due - since_newton, len(free), 64)
    return n_steps, rows if isinstance(source, Computed) else None


def _rows_for(
    gram: Gram, problem: Problem, members: NDArray, samples: NDArray
) -> tuple[NDArray, BlockRows, Computed | Gathered]:
    """The members in the order of the block's rows, those rows, and where new ones come from."""
    size = len(members)
    if isinstance(gram, StoredGram) and fits_in_place(gram, problem, size):
        placed = np.full(len(gram.diagonal), -1)
        placed[samples] = members
        return placed, BlockRows(gram.own, np.arange(len(placed) + 1)), gram.source_for_any(0)
    length, place_of = padded(size, STRIP_BYTES // gram.dtype.itemsize), np.full(size + 1, -1)
    place_of[-1] = 0
    matrix = gram.workers.scratch("rows", size * length, gram.dtype).reshape(size, length)
    return members, (rows := BlockRows(matrix, place_of)), gram.source(samples, rows)


def _descend(
    variables: Variables, block: Block, rows: BlockRows, free: NDArray, typical: float, gram: Gram
) -> None:
    factor = gram.workers.scratch("factor", len(free) * padded(len(free)), np.float64)
    factor[:] = 0.0
    # A random symmetric matrix of errors has eigenvalues of up to 2 √size times an entry.
    ridge = max(4 * float(np.finfo(gram.dtype).eps), 1e-12) * np.sqrt(len(free))
    most_drops = max(16, len(free) // 8, DROP_ENTRIES // len(free) ** 2)
    groups = variables.group[block.members[free]]
    vectors = np.zeros((6, len(block.residual)))
    factor = factor.reshape(len(free), -1)
    descend_face(variables, block, rows, free, groups, typical, ridge, factor, vectors, most_drops)
