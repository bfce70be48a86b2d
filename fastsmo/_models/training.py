"""All the binary problems of one fit, solved side by side on one kernel matrix."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from fastsmo._models.calibration import Calibration
from fastsmo._models.machine import Machine, finish, margin_of
from fastsmo._models.progress import Progress
from fastsmo._solvers.batch import LARGEST_SMALL, solve_batch
from fastsmo._solvers.decomposition import FRESH_DEAR, Decomposition, Settings, with_cache
from fastsmo._solvers.gram import DEAR_ENTRY_SECONDS, ComputedGram, Gram
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.linear.blas import serial_blas
from fastsmo._solvers.linear.gram import LinearGram, suits_linear_methods
from fastsmo._solvers.matrix import Matrix
from fastsmo._solvers.precision import checked, choose_gram
from fastsmo._solvers.problem import Problem, Solution
from fastsmo._solvers.workers import Workers

SHARED = 0.9  # problems with this share of all the rows need much the same entries
ROWS_NEEDED = 3 * FRESH_DEAR  # a problem with dear entries computes about this many rows, or all
OUTER_LOOP_SECONDS = 1e-3  # the least that a problem costs outside a batch, with its checks
BATCH_ENTRIES, LONGEST_BATCH = 2**21, 32  # a batch is short enough for Ctrl-C, and for balance


@dataclass(frozen=True)
class Task:
    """A problem that is set up only when its turn comes. With no variables, the answer is known."""

    set_up: Callable[[], Problem] | None
    n_variables: int = 0
    intercept: float = 0.0


def gram_for(
    X: Matrix, layout: Layout, kernel: Kernel, tasks: Sequence[Task], tol: float, workers: Workers
) -> ComputedGram:
    n_rows, sizes = X.shape[0], [task.n_variables for task in tasks]
    if kernel.name == "linear" and suits_linear_methods(
        layout, n_rows, [min(n, n_rows) for n in sizes]
    ):
        return checked(LinearGram(X, layout, kernel, workers))
    # Batches need float64. That doubles the cost of entries, which matters if they are dear.
    extra = n_rows**2 / 2 * layout.entry_seconds * (layout.entry_seconds > DEAR_ENTRY_SECONDS)
    if max(sizes) <= LARGEST_SMALL and extra < len(tasks) * OUTER_LOOP_SECONDS:
        return checked(ComputedGram(X, layout, kernel, np.float64, workers))
    return choose_gram(X, layout, kernel, tol, workers)


def train(
    gram: Gram,
    tasks: Sequence[Task],
    settings: Settings,
    progress: Progress,
    calibration: Calibration | None = None,
) -> list[Machine]:
    n_rows, workers = len(gram.diagonal), gram.workers
    in_turn = False
    if type(gram) is ComputedGram and gram.is_dear:
        is_shared = sum(task.n_variables > SHARED * n_rows for task in tasks) > 1
        if gram.bytes_to_store() <= settings.cache_bytes and (
            is_shared or _needs_most(gram, tasks)
        ):
            gram = gram.stored()
        elif in_turn := is_shared:  # they want the same rows, so they take turns with one cache
            gram = with_cache(gram, np.arange(n_rows), settings.cache_bytes)
    n_at_once = 1 if in_turn else min(len(tasks), workers.n_threads)
    settings = replace(
        settings, cache_bytes=settings.cache_bytes / n_at_once, on_round=progress.show_gap
    )
    machines = {i: Machine(intercept=t.intercept) for i, t in enumerate(tasks) if not t.set_up}
    progress.finish(len(machines))
    small_gram = _gram_for_batches(gram, tasks)

    def run(group: list[int]) -> None:
        problems = [set_up() for index in group if (set_up := tasks[index].set_up)]
        if small_gram and len(problems[0].start) <= LARGEST_SMALL:
            own, solutions = small_gram, solve_batch(small_gram, problems, settings)
        else:
            own = with_cache(gram, problems[0].samples, settings.cache_bytes)
            solutions = [_solve_large(own, problems[0], settings)]
        solutions = [finish(own, p, settings, s) for p, s in zip(problems, solutions, strict=True)]
        solved = list(map(Machine.of, problems, solutions))
        if len(problems[0].start) > LARGEST_SMALL:
            output = solutions[0].output / margin_of(problems[0], solutions[0])
            solved = [solved[0]._replace(output=output)]
        if calibration:
            sigmoids = calibration.sigmoids(own, problems, solutions, settings)
            solved = [m._replace(sigmoid=s) for m, s in zip(solved, sigmoids, strict=True)]
        machines.update(zip(group, solved, strict=True))
        progress.finish(len(group), solved[-1].gap)

    groups = _groups(tasks, batched=small_gram is not None, n_threads=workers.n_threads)
    with serial_blas() if isinstance(gram, LinearGram) else nullcontext():
        workers.map(run, groups, in_turn=in_turn)
    return [machines[index] for index in range(len(tasks))]


def _needs_most(gram: ComputedGram, tasks: Sequence[Task]) -> bool:
    """Whether the problems would compute over half of all entries. Symmetry gives the rest."""
    n_rows = len(gram.diagonal)
    mostly_support = gram.layout.n_features >= n_rows  # in so many dimensions, few rows are inner
    sizes = (min(task.n_variables, n_rows) for task in tasks)
    return mostly_support or sum(size * min(size, ROWS_NEEDED) for size in sizes) > n_rows**2 / 2


def _gram_for_batches(gram: Gram, tasks: Sequence[Task]) -> Gram | None:
    if gram.is_dear or not any(0 < task.n_variables <= LARGEST_SMALL for task in tasks):
        return None
    if isinstance(gram, ComputedGram):  # cheap rows are short, so a second copy is small
        return gram.in_double()
    return gram if gram.dtype == np.float64 else None


def _groups(tasks: Sequence[Task], *, batched: bool, n_threads: int) -> list[list[int]]:
    """The largest problems first and each alone, then the small ones in batches."""
    groups: list[list[int]] = []
    room, longest = 0, min(LONGEST_BATCH, -(-len(tasks) // (2 * n_threads)))
    for index in sorted(range(len(tasks)), key=lambda index: -tasks[index].n_variables):
        if size := tasks[index].n_variables:
            if room < size**2 or len(groups[-1]) == longest:
                groups.append([])
                room = BATCH_ENTRIES * (batched and size <= LARGEST_SMALL)
            groups[-1].append(index)
            room -= size**2
    return groups


def _solve_large(gram: Gram, problem: Problem, settings: Settings) -> Solution:
    if isinstance(gram, LinearGram) and settings.max_iter < 0:
        problem = gram.head_start(problem, settings.tol)
    return Decomposition(gram, problem, settings).solve()
