"""A stack of small problems, solved in one compiled call."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.batch import N_STAGES, Batch, Space, solve_all
from fastsmo._compiled.selection import Variables
from fastsmo._compiled.smo import MOST_LINES
from fastsmo._matrix import padded
from fastsmo._operators.base import Operator
from fastsmo._solvers.decomposition import AIM, Settings
from fastsmo._solvers.problem import Solutions, Stack, Stop
from fastsmo._threads import Workers

# A problem that takes more steps is ill-conditioned, and goes on to the outer loop's Newton steps.
STEPS_PER_VARIABLE, EXTRA_STEPS = 4, 500


def solve_batch(operator: Operator, stack: Stack, settings: Settings, effort: int = 1) -> Solutions:
    """`operator` is one `for_batches`. Unfinished problems stop with MAX_ITER."""
    tols = settings.tol * stack.tol_scales
    biases = np.empty((len(stack), stack.whole.n_groups))
    histories = np.empty((len(stack), N_STAGES + 1, 2))
    with settings.workers.workspace():
        batch, space = _lay_out(operator, stack, AIM * tols, settings.workers)
        batch.max_steps[:] *= effort
        if settings.max_iter >= 0:
            np.minimum(batch.max_steps, settings.max_iter, out=batch.max_steps)
        source = operator.batch_source(len(space.counting), settings.workers)
        solve_all(batch, operator.diagonal, source, space, biases, histories)

    beta, output = batch.variables.beta, batch.variables.output
    n_steps, gaps = histories[:, -1, 0].astype(np.intp), histories[:, -1, 1].copy()
    with np.errstate(over="ignore", invalid="ignore"):
        sizes = stack.sums(np.abs(beta) * operator.row_error[batch.members])
        noise = sizes * np.maximum.reduceat(operator.column_error[batch.members], stack.starts[:-1])
    gaps += noise
    histories[:, -1, 1] = gaps
    stops = np.where(gaps <= tols, Stop.CONVERGED.value, Stop.MAX_ITER.value)
    return Solutions(stack, beta, output, biases, gaps, n_steps, stops, list(histories))


def _lay_out(
    operator: Operator, stack: Stack, tols: NDArray, workers: Workers
) -> tuple[Batch, Space]:
    whole, n_groups, sizes = stack.whole, stack.whole.n_groups, stack.sizes
    beta, output = whole.start.copy(), np.zeros(len(whole.samples))
    seen = np.zeros(len(beta))
    if whole.known:
        seen[:], output[:] = whole.variables_of(whole.known[0]), whole.known[1]
    variables = Variables(whole.target, whole.lower, whole.upper, whole.group, beta, output)
    members = np.concatenate([whole.samples] * (len(beta) // len(output)))
    max_steps = STEPS_PER_VARIABLE * sizes + EXTRA_STEPS
    batch = Batch(variables, seen, members, stack.starts, tols, max_steps)
    length, scratch = padded(int(sizes.max())), workers.scratch
    space = Space(
        counting=np.arange(length),
        lines=scratch("block", MOST_LINES * length, operator.dtype),
        matrix=scratch("rows", length * length, operator.dtype),
        place_of=np.empty(length + 1, np.intp),
        extremes=np.empty((n_groups, 2)),
        epsilon=float(np.finfo(operator.dtype).eps),
    )
    return batch, space
