"""A stack of small problems, solved in one compiled call."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.batch import N_STAGES, Batch, Space, cross_validate_all, settle_all
from fastsmo._compiled.folds import Folds
from fastsmo._compiled.selection import Variables
from fastsmo._solvers.decomposition import AIM, Settings
from fastsmo._solvers.gram import Gram
from fastsmo._solvers.problem import Stop
from fastsmo._solvers.stack import Solutions, Stack
from fastsmo._solvers.tiling import padded

LARGEST_SMALL = 1536  # variables; from here on, float32 and shrinking repay the outer loop
# A problem that takes more steps is ill-conditioned, and goes on to the outer loop's Newton steps.
STEPS_PER_VARIABLE, EXTRA_STEPS = 4, 500


def solve_batch(gram: Gram, stack: Stack, settings: Settings) -> Solutions:
    """`gram` is float64, and its rows are not dear. Unfinished problems stop with MAX_ITER."""
    tols = settings.tol * stack.tol_scales
    levels = np.empty((len(stack), stack.whole.n_groups))
    histories = np.empty((len(stack), N_STAGES + 1, 2))
    with gram.workers.workspace():
        batch, space = _lay_out(gram, stack, AIM * tols)
        if settings.max_iter >= 0:
            np.minimum(batch.max_steps, settings.max_iter, out=batch.max_steps)
        source = gram.source_for_any(len(space.counting))
        settle_all(batch, gram.diagonal, source, space, levels, histories)

    beta, output = batch.variables.beta, batch.variables.output
    n_steps, gaps = histories[:, -1, 0].astype(np.intp), histories[:, -1, 1].copy()
    with np.errstate(over="ignore", invalid="ignore"):
        sizes = stack.sums(np.abs(beta) * gram.sizes[batch.members])
        noise = sizes * np.maximum.reduceat(gram.units[batch.members], stack.starts[:-1])
    gaps += noise
    histories[:, -1, 1] = gaps
    stops = np.where(gaps <= tols, Stop.CONVERGED.value, Stop.MAX_ITER.value)
    return Solutions(stack, beta, output, levels, gaps, n_steps, stops, list(histories))


def cross_validate_batch(
    gram: Gram,
    stack: Stack,
    outputs: Sequence[NDArray],
    tols: NDArray,
    fold_of: NDArray,
    counts: NDArray,
) -> list[NDArray]:
    """For solved classifiers: how each sample's value changes when its fold is left out."""
    with gram.workers.workspace():
        batch, space = _lay_out(gram, stack, tols)
        np.concatenate(outputs, out=batch.variables.output)
        folds = Folds(
            fold_of[batch.members], counts[batch.members], np.zeros(len(batch.members)), np.zeros(1)
        )
        source, scratch = (
            gram.source_for_any(len(space.counting)),
            np.empty((6, len(space.counting))),
        )
        batch.max_steps[:] *= 10  # nothing will finish them afterwards
        cross_validate_all(batch, gram.diagonal, source, space, folds, scratch, np.empty((2, 2)))
    return np.split(folds.changes, batch.starts[1:-1])


def _lay_out(gram: Gram, stack: Stack, tols: NDArray) -> tuple[Batch, Space]:
    whole, n_groups, sizes = stack.whole, stack.whole.n_groups, stack.sizes
    beta, output = whole.start.copy(), np.zeros(len(whole.samples))
    seen = np.zeros(len(beta))
    if whole.known:
        seen[:], output[:] = whole.variables_of(whole.known[0]), whole.known[1]
    variables = Variables(whole.target, whole.lower, whole.upper, whole.group, beta, output)
    members = np.concatenate([whole.samples] * (len(beta) // len(output)))
    max_steps = STEPS_PER_VARIABLE * sizes + EXTRA_STEPS
    batch = Batch(variables, seen, members, stack.starts, tols, max_steps)
    length, scratch = padded(int(sizes.max())), gram.workers.scratch
    space = Space(
        counting=np.arange(length),
        lines=scratch("block", (3 + 2 * n_groups) * length, gram.dtype),
        matrix=scratch("rows", length * length, gram.dtype),
        place_of=np.empty(length + 1, np.intp),
        extremes=np.empty((n_groups, 2)),
        epsilon=float(np.finfo(gram.dtype).eps),
    )
    return batch, space
