"""Small problems, laid end to end and solved in one compiled call."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.batch import N_STAGES, Batch, Space, cross_validate_all, settle_all
from fastsmo._compiled.folds import Folds
from fastsmo._compiled.selection import Variables
from fastsmo._solvers.decomposition import AIM, Settings
from fastsmo._solvers.gram import Gram
from fastsmo._solvers.problem import Problem, Solution, Stop
from fastsmo._solvers.tiling import padded

LARGEST_SMALL = 1536  # variables; from here on, float32 and shrinking repay the outer loop
# A problem that takes more steps is ill-conditioned, and goes on to the outer loop's Newton steps.
STEPS_PER_VARIABLE, EXTRA_STEPS = 4, 500


def solve_batch(gram: Gram, problems: list[Problem], settings: Settings) -> list[Solution]:
    """`gram` is float64, and its rows are not dear. Unfinished problems stop with MAX_ITER."""
    tols = np.array([settings.tol * problem.tol_scale for problem in problems])
    batch, space = _lay_out(gram, problems, AIM * tols)
    if settings.max_iter >= 0:
        np.minimum(batch.max_steps, settings.max_iter, out=batch.max_steps)
    levels = np.empty((len(problems), len(space.extremes)))
    histories = np.empty((len(problems), N_STAGES + 1, 2))
    source = gram.source_for_any(len(space.counting))
    settle_all(batch, gram.diagonal, source, space, levels, histories)

    beta, output, firsts = batch.variables.beta, batch.variables.output, batch.starts[:-1]
    with np.errstate(over="ignore", invalid="ignore"):
        sizes = np.add.reduceat(np.abs(beta) * gram.sizes[batch.members], firsts)
        noise = sizes * np.maximum.reduceat(gram.units[batch.members], firsts)
    is_done = (histories[:, -1, 1] + noise <= tols).tolist()
    sides, starts = len(beta) // len(output), batch.starts.tolist()
    return [
        Solution(
            beta[starts[index] : starts[index + 1]],
            output[starts[index] // sides : starts[index + 1] // sides],
            levels[index],
            gap,
            int(n_steps),
            Stop.CONVERGED if is_done[index] else Stop.MAX_ITER,
            histories[index],
        )
        for index, (n_steps, gap) in enumerate(histories[:, -1].tolist())
    ]


def cross_validate_batch(
    gram: Gram, problems: list[Problem], outputs: list[NDArray], tols: NDArray, fold_of: NDArray
) -> list[NDArray]:
    """For solved classifiers: how each sample's value changes when its fold is left out."""
    batch, space = _lay_out(gram, problems, tols)
    np.concatenate(outputs, out=batch.variables.output)
    folds = Folds(fold_of[batch.members], np.zeros(len(batch.members)), np.zeros(1))
    source, scratch = gram.source_for_any(len(space.counting)), np.empty((5, len(space.counting)))
    batch.max_steps[:] *= 10  # nothing will finish them afterwards
    cross_validate_all(batch, gram.diagonal, source, space, folds, scratch, np.empty((2, 2)))
    return np.split(folds.changes, batch.starts[1:-1])


def _lay_out(gram: Gram, problems: list[Problem], tols: NDArray) -> tuple[Batch, Space]:
    sides, n_groups = len(problems[0].start) // len(problems[0].samples), problems[0].n_groups
    columns = zip(*((p.target, p.lower, p.upper, p.group, p.start) for p in problems), strict=True)
    target, lower, upper, group, beta = map(np.concatenate, columns)
    variables = Variables(target, lower, upper, group, beta, np.empty(len(beta) // sides))
    members = np.concatenate([problem.samples for problem in problems for _ in range(sides)])
    sizes = np.array([0, *(len(problem.start) for problem in problems)])
    batch = Batch(
        variables, members, sizes.cumsum(), tols, STEPS_PER_VARIABLE * sizes[1:] + EXTRA_STEPS
    )
    length, scratch = padded(int(sizes.max())), gram.workers.scratch
    space = Space(
        counting=np.arange(length),
        lines=scratch("block", (3 + 2 * n_groups) * length, gram.dtype),
        matrix=scratch("rows", length * length, gram.dtype),
        place_of=np.empty(length + 1, np.intp),
        diagonal=np.empty(length),
        extremes=np.empty((n_groups, 2)),
        epsilon=float(np.finfo(gram.dtype).eps),
    )
    return batch, space
