"""One block of variables taken towards its own optimum, while all others are held."""

import numpy as np
from numpy.typing import NDArray

from fastsmo import _planner as costs
from fastsmo._compiled.block_rows import BlockRows, Computed, Source, lay_out_rows
from fastsmo._compiled.newton import descend_face
from fastsmo._compiled.panels import STRIP_BYTES
from fastsmo._compiled.selection import Variables
from fastsmo._compiled.smo import MOST_LINES, Block, lay_out_block, open_block, take_steps
from fastsmo._matrix import padded
from fastsmo._operators.base import Operator
from fastsmo._solvers.problem import Problem
from fastsmo._threads import Workers

SLOW_STEPS = 4  # steps for each free variable, from which SMO counts as crawling
DROP_ENTRIES = 3 * 10**6  # of the factor, that one descent may rework as variables reach bounds
IN_PLACE_SHARE = 0.25  # of a stored matrix; the longer steps then cost less than copying rows
MOST_FREE = 1200  # a larger factorisation would keep Ctrl-C waiting


def fits_in_place(operator: Operator, problem: Problem, n_members: int) -> bool:
    """Whether a block is so much of a stored matrix that copying its rows would not pay."""
    is_own = operator.padded_matrix is not None
    is_one_sided = len(problem.start) == len(problem.samples)
    return is_own and is_one_sided and n_members > IN_PLACE_SHARE * len(operator.diagonal)


def solve_block(
    operator: Operator,
    problem: Problem,
    variables: Variables,
    members: NDArray,
    biases: NDArray,
    tol: float,
    max_steps: int,
    workers: Workers,
) -> tuple[int, BlockRows | None]:
    """Moves `variables.beta[members]`. Returns the pair updates, and any rows that it computed."""
    samples, size = problem.samples[members % len(problem.samples)], len(members)
    diagonal = np.sort(np.abs(operator.diagonal[samples]))
    typical = float(diagonal[3 * size // 4] or diagonal[-1]) or 1.0
    members, rows, source = _rows_for(operator, problem, members, samples, workers)
    length = rows.matrix.shape[1]
    lines = workers.scratch("block", MOST_LINES * length, operator.dtype)
    block = lay_out_block(members, lines, length, len(biases))
    open_block(variables, operator.diagonal, problem.samples, biases, block)
    epsilon = float(np.finfo(operator.dtype).eps)

    step_seconds = costs.STEP_SECONDS + costs.MEMBER_SECONDS * length * operator.dtype.itemsize
    n_steps, seconds, burst = 0, 0.0, max(size, int(costs.FACE_SECONDS / step_seconds))
    since_newton = 0
    while seconds < costs.BLOCK_SECONDS and n_steps < max_steps:
        allowed = min(burst, max_steps - n_steps, int(costs.BLOCK_SECONDS / step_seconds))
        taken, _ = take_steps(variables, block, rows, source, epsilon * typical, tol, allowed)
        n_steps, since_newton = n_steps + taken, since_newton + taken
        seconds += taken * step_seconds
        if taken < allowed or n_steps == max_steps:
            break
        free = np.nonzero(block.rise_bar + block.fall_bar < np.inf)[1]
        free = free[rows.place_of[free] >= 0]
        cost = costs.FACE_SECONDS + costs.FACE_FLOP_SECONDS * len(free) * (
            len(free) ** 2 / 6 + 3 * length
        )
        # Newton gets no more time than SMO has had, so at worst it doubles the work.
        due = max(SLOW_STEPS * len(free), int(cost / step_seconds))
        if since_newton >= due and 2 < len(free) <= MOST_FREE:
            _descend(variables, block, rows, free, typical)
            since_newton, seconds = 0, seconds + cost
        burst = max(due - since_newton, len(free), 64)
    return n_steps, rows if isinstance(source, Computed) else None


def _rows_for(
    operator: Operator, problem: Problem, members: NDArray, samples: NDArray, workers: Workers
) -> tuple[NDArray, BlockRows, Source]:
    """The members in the order of the block's rows, those rows, and where new ones come from."""
    size = len(members)
    if operator.padded_matrix is not None and fits_in_place(operator, problem, size):
        placed = np.full(len(operator.diagonal), -1)
        placed[samples] = members
        rows = BlockRows(operator.padded_matrix, np.arange(len(placed) + 1))
        return placed, rows, operator.batch_source(0, workers)
    length = padded(size, STRIP_BYTES // operator.dtype.itemsize)
    memory = workers.scratch("rows", size * length, operator.dtype)
    rows = lay_out_rows(memory, np.empty(size + 1, np.intp), size, length)
    return members, rows, operator.block_source(samples, rows, workers)


def _descend(
    variables: Variables, block: Block, rows: BlockRows, free: NDArray, typical: float
) -> None:
    factor = np.zeros((len(free), padded(len(free))))
    # A random symmetric matrix of errors has eigenvalues of up to 2 √size times an entry.
    ridge = max(4 * float(np.finfo(rows.matrix.dtype).eps), 1e-12) * np.sqrt(len(free))
    most_drops = max(16, len(free) // 8, DROP_ENTRIES // len(free) ** 2)
    groups = variables.group[block.members[free]]
    vectors = np.zeros((6, len(block.residual)))
    descend_face(variables, block, rows, free, groups, typical, ridge, factor, vectors, most_drops)
