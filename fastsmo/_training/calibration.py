"""The sigmoid of each machine, fitted on cross-validated decision values.

Each fold is refitted from the full solution. Its held-out rows stay in the problem with both bounds
at zero, so their outputs are kept up to date.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.platt import fit_sigmoid
from fastsmo._compiled.summaries import hash_rows
from fastsmo._matrix import Matrix, rows_of, spread_evenly, stored_values, take_rows
from fastsmo._operators.base import Operator
from fastsmo._planner import LARGEST_SMALL
from fastsmo._solvers.batch import solve_batch
from fastsmo._solvers.decomposition import Decomposition, Settings
from fastsmo._solvers.problem import Problem, Solutions, Stack
from fastsmo._training.codings import Targets

N_FOLDS = 5
EFFORT = 10  # times a batch's usual steps, as nothing finishes a fold afterwards
FOLD_TOL = 0.1  # in margins; far below the scatter of the values that the sigmoid is fitted to
# A row beyond the margin has the same value whether or not it is trained on. Those beyond this many
# margins are also unlikely to support any fold's model, and so sit the refits out.
REACH = 1.5
KERNEL_NOISE_BITS = 20  # the kernel values of two copies can differ in their last digits
FEWEST_UNIQUE = 0.1  # the share of rows that occur once is the chance that a new row is unseen
FEW_VALUES, PROBE_ROWS = 32, 256


def find_originals(X: Matrix, rows: NDArray, *, is_kernel: bool) -> NDArray:
    """For each of `rows`, the place among them of its first copy.

    Where features take few values, rows repeat by nature, and new rows will repeat them too. Each
    is then an observation of its own.
    """
    hashes = np.empty(len(rows), np.uint64)
    hash_rows(take_rows(rows_of(X), rows), np.uint64(KERNEL_NOISE_BITS * is_kernel), hashes)
    _, firsts, kinds, counts = np.unique(hashes, True, True, True)
    if np.count_nonzero(counts == 1) < FEWEST_UNIQUE * len(rows):
        probe = rows[firsts[spread_evenly(len(firsts), PROBE_ROWS)]]
        values = stored_values(X[probe])
        n_values = len(np.unique(values.astype(np.float32) if is_kernel else values))
        if n_values < len(probe) or len(probe) < FEW_VALUES:
            return np.arange(len(rows))
    return firsts[kinds]


def deal_folds(
    labels: NDArray, n_folds: int, random: np.random.RandomState | np.random.Generator
) -> NDArray:
    """Each row's fold, when each class's rows are shuffled and dealt out in turn."""
    order, fold_of = random.permutation(len(labels)), np.empty(len(labels), np.intp)
    fold_of[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(order)) % n_folds
    return fold_of


def calibration_folds(
    X: Matrix,
    targets: Targets,
    rows: NDArray,
    random: np.random.RandomState,
    is_kernel: bool = False,
) -> Iterator[tuple[Targets, NDArray]]:
    """Each column's targets, with each row's weight, its share of an observation, and its fold.

    `rows` are the training rows among X, in their order. Copies of a row are one observation, and
    must not train their own fold.
    """
    for part in (parts := targets.parts()):
        weights = part.weights * (part.coding.class_weight[part.values] > 0)
        own, folds = rows[weights[rows] > 0], np.zeros((len(weights), 3))
        originals, fold_of = find_originals(X, own, is_kernel=is_kernel), np.zeros(len(own))
        firsts = np.flatnonzero(originals == np.arange(len(own)))
        dealer = random if len(parts) == 1 else copy.deepcopy(random)  # as if each were alone
        fold_of[firsts] = deal_folds(part.values[own[firsts]], N_FOLDS, dealer)
        counts = 1 / np.bincount(originals)[originals]
        folds[own] = np.column_stack([weights[own], counts, fold_of[originals]])
        yield part, folds


def fit_sigmoids(
    operator: Operator, solved: Solutions, folds: NDArray, settings: Settings
) -> NDArray:
    """For each machine, the slope and offset that turn its decision values into logits."""
    stack, (weights, counts, fold_of) = solved.stack, folds.T.copy()
    whole, n_machines, margins = stack.whole, len(stack), solved.margins().repeat(stack.sizes)
    # A ν-classifier becomes the one with the C that gives the same solution.
    signs = np.sign(whole.upper + whole.lower)
    beta, output = solved.beta / margins, solved.output / margins
    values = output + solved.biases.mean(axis=1).repeat(stack.sizes) / margins

    near = np.flatnonzero((signs * values < REACH) | (beta != 0))
    at, fold = np.tile(near, N_FOLDS), np.arange(N_FOLDS).repeat(len(near))
    machine = np.arange(n_machines).repeat(stack.sizes)[at]
    refit, is_held = fold * n_machines + machine, fold_of[at] == fold
    # A refit is needed if it loses a support vector, and possible if it keeps both classes.
    tests = is_held & (beta[at] != 0), ~is_held & (signs[at] > 0), ~is_held & (signs[at] < 0)
    is_needed = np.all([np.bincount(refit, test) for test in tests], axis=0)[refit]
    at, is_held, refit = at[is_needed], is_held[is_needed], refit[is_needed]
    if len(at):
        starts = np.append(np.flatnonzero(np.diff(refit, prepend=-1)), len(at))
        lower, upper = (
            np.where(is_held, 0.0, own[at] / margins[at]) for own in (whole.lower, whole.upper)
        )
        rest = Problem(
            whole.samples[at], signs[at], lower, upper, 0 * whole.group[at], np.zeros(len(at))
        )
        # With a small C all the values are close together, and the tolerance must shrink with them.
        high, low = (end.reduceat(output[at], starts[:-1]) for end in (np.maximum, np.minimum))
        tols = np.maximum(FOLD_TOL * np.minimum(1.0, (high - low) / 3), 1e-3 * settings.tol)
        refits = Stack(replace(rest, tol_scale=tols[0]), starts, tols).starting_near(beta[at])
        refits.whole.known, refits.whole.cold_start = (beta[at], output[at]), None
        change = _outputs(operator, refits, replace(settings, tol=1.0, verified=False)) - output[at]
        # The intercept can jump by a whole margin between folds, so their means are aligned.
        change -= (refits.sums(counts[at] * change) / refits.sums(counts[at])).repeat(refits.sizes)
        values[at[is_held]] += change[is_held]
    spans = map(stack.span, range(n_machines))
    return np.array(
        [fit_sigmoid(values[own], signs[own] > 0, weights[own], counts[own]) for own in spans]
    )


def _outputs(operator: Operator, stack: Stack, settings: Settings) -> NDArray:
    workers = settings.workers
    if stack.sizes.max() <= LARGEST_SMALL and (for_batches := operator.for_batches(workers)):
        return solve_batch(for_batches, stack, replace(settings, max_iter=-1), EFFORT).output

    def solve(index: int) -> NDArray:
        return Decomposition(operator, stack[index], settings).solve().output

    return np.concatenate(workers.map(solve, range(len(stack)), in_turn=operator.is_expensive))
