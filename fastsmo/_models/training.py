"""All the binary problems of one fit, solved side by side on one kernel matrix."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.folds import N_FOLDS
from fastsmo._models.calibration import Calibration
from fastsmo._models.finishing import finish
from fastsmo._models.machines import Machines
from fastsmo._models.progress import Progress
from fastsmo._models.tasks import Tasks
from fastsmo._solvers.batch import LARGEST_SMALL, solve_batch
from fastsmo._solvers.cache import RowCache
from fastsmo._solvers.choice import BLOCK_BYTES, FRESH_DEAR
from fastsmo._solvers.decomposition import Decomposition, Settings, with_cache
from fastsmo._solvers.gram import DEAR_ENTRY_SECONDS, ComputedGram, Gram
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.linear.blas import serial_blas
from fastsmo._solvers.linear.gram import LinearGram, suits_linear_methods
from fastsmo._solvers.matrix import Matrix
from fastsmo._solvers.precision import checked, choose_gram
from fastsmo._solvers.problem import Problem, Solution
from fastsmo._solvers.spread import kernel_spread
from fastsmo._solvers.stack import Solutions, Stack
from fastsmo._solvers.workers import Workers

SHARED = 0.9  # problems with this share of all the rows need much the same entries
ROWS_NEEDED = 3 * FRESH_DEAR  # a problem with dear entries computes about this many rows, or all
SCRATCH_BYTES = 2**26  # for the blocks of all threads, beyond what `cache_size` has to spare
BLOCKS_SHARE = 0.25  # of `cache_size`, where many solvers have a cache each
WORKSPACE_GROWTH = 1.5  # beside a block's rows, it holds their samples and a factorisation
OUTER_LOOP_SECONDS = 1e-3  # the least that a problem costs outside a batch, with its checks


def gram_for(
    X: Matrix, layout: Layout, kernel: Kernel, sizes: NDArray, tol: float, workers: Workers
) -> ComputedGram:
    """The kernel matrix for problems with these numbers of variables."""
    n_rows = X.shape[0]
    if kernel.name == "linear" and suits_linear_methods(layout, n_rows, np.minimum(sizes, n_rows)):
        return checked(LinearGram(X, layout, kernel, workers))
    # Batches need float64. That doubles the cost of entries, which matters if they are dear.
    extra = n_rows**2 / 2 * layout.entry_seconds * (layout.entry_seconds > DEAR_ENTRY_SECONDS)
    if sizes.max() <= LARGEST_SMALL and extra < len(sizes) * OUTER_LOOP_SECONDS:
        return checked(ComputedGram(X, layout, kernel, np.float64, workers))
    return choose_gram(X, layout, kernel, tol, workers)


def train(
    gram: Gram,
    tasks: Tasks,
    settings: Settings,
    progress: Progress,
    calibration: Calibration | None = None,
) -> Machines:
    sizes, workers = tasks.sizes, gram.workers
    gram = _kept_for_all(gram, sizes, settings.cache_bytes)
    in_turn = isinstance(gram, RowCache)  # it serves one solver at a time
    n_solvers, spare = 1 if in_turn else min(len(sizes), workers.n_threads), settings.cache_bytes
    if gram.is_dear:
        spare *= BLOCKS_SHARE * (n_solvers > 1)
    elif origin := getattr(gram, "origin", None):
        spare -= origin.bytes_to_store()
    if not settings.keeps_states:  # a search sets one limit for all its fits
        limit_blocks(workers, int(sizes.max()), spare)
    share = (settings.cache_bytes - spare * gram.is_dear) / n_solvers
    settings = replace(settings, cache_bytes=share, on_round=progress.show_gap)
    small_gram = _gram_for_batches(gram, sizes)

    @cache
    def spread() -> float:
        return min(1.0, kernel_spread(gram, np.arange(len(gram.diagonal))))

    def set_up(span: slice) -> Stack:
        stack = tasks.set_up(span)  # with no targets, the kernel's values set the scale
        return stack.tighter(spread()) if stack.whole.is_homogeneous else stack

    def run(span: slice) -> Machines:
        if sizes[span.start] == 0:
            machines = Machines.constant(tasks.intercepts[span])
        elif small_gram and sizes[span.start] <= LARGEST_SMALL:
            solved = solve_batch(small_gram, set_up(span), settings)
            machines = _conclude(small_gram, solved, settings, calibration)
        else:
            stack = set_up(span)
            own = with_cache(gram, stack.whole.samples, settings.cache_bytes)
            solved = Solutions.of(stack, _solve_large(own, stack.whole, settings))
            machines = _conclude(own, solved, settings, calibration)
        progress.finish(len(machines.gaps), machines.gaps[-1])
        return machines

    n_fits = N_FOLDS if calibration else 1
    runs = tasks.runs(batched=small_gram is not None, n_helpers=workers.n_idle, n_fits=n_fits)
    order = sorted(range(len(runs)), key=lambda at: -sizes[runs[at].start])  # the largest first
    with serial_blas() if isinstance(gram, LinearGram) else nullcontext():
        parts = workers.map(run, [runs[at] for at in order], in_turn=in_turn)
    return Machines.join([part for _, part in sorted(zip(order, parts, strict=True))])


def limit_blocks(workers: Workers, n_variables: int, spare_bytes: float) -> None:
    """Lets as many threads solve a block at once as the memory allows."""
    n_bytes = WORKSPACE_GROWTH * min(BLOCK_BYTES, 8 * (n_variables + 64) ** 2)
    workers.limit_workspaces(int((SCRATCH_BYTES + max(0.0, spare_bytes)) / n_bytes))


def _kept_for_all(gram: Gram, sizes: NDArray, cache_bytes: float) -> Gram:
    """Dear entries that the problems have in common: the whole matrix, or else one cache."""
    if not (type(gram) is ComputedGram and gram.is_dear):
        return gram
    n_rows = len(gram.diagonal)
    is_shared = np.count_nonzero(sizes > SHARED * n_rows) > 1
    if gram.bytes_to_store() <= cache_bytes and (is_shared or _needs_most(gram, sizes)):
        return gram.stored()
    return with_cache(gram, np.arange(n_rows), cache_bytes) if is_shared else gram


def _needs_most(gram: ComputedGram, sizes: NDArray) -> bool:
    """Whether the problems would compute over half of all entries. Symmetry gives the rest."""
    n_rows = len(gram.diagonal)
    mostly_support = gram.layout.n_features >= n_rows  # in so many dimensions, few rows are inner
    lengths = np.minimum(sizes, n_rows)
    return mostly_support or (lengths * np.minimum(lengths, ROWS_NEEDED)).sum() > n_rows**2 / 2


def _gram_for_batches(gram: Gram, sizes: NDArray) -> Gram | None:
    if gram.is_dear or sizes.min(where=sizes > 0, initial=LARGEST_SMALL + 1) > LARGEST_SMALL:
        return None
    if isinstance(gram, LinearGram):
        return (
            None if gram.layout.entry_seconds > DEAR_ENTRY_SECONDS or gram.layout.has_rare else gram
        )
    if isinstance(gram, ComputedGram):  # cheap rows are short, so a second copy is small
        return gram.in_double()
    return gram if gram.dtype == np.float64 else None


def _solve_large(gram: Gram, problem: Problem, settings: Settings) -> Solution:
    if isinstance(gram, LinearGram) and settings.max_iter < 0:
        problem = gram.head_start(problem, settings.tol)
    return Decomposition(gram, problem, settings).solve()


def _conclude(
    gram: Gram, solved: Solutions, settings: Settings, calibration: Calibration | None
) -> Machines:
    whole = solved.stack.whole  # the ν forms always have a last step
    is_unfinished = solved.stops.astype(bool) | (whole.is_homogeneous or whole.n_groups > 1)
    for index in is_unfinished.nonzero()[0]:
        solved[index] = finish(gram, solved.stack[index], settings, solved[index])
    machines = Machines.of(solved, keeps_states=settings.keeps_states)
    if calibration:
        machines.sigmoids[:] = calibration.sigmoids(gram, solved, settings)
    return machines
