"""All the binary problems of one fit, solved side by side on one kernel matrix."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fastsmo._models.machine import Machine, solve
from fastsmo._models.probability import calibrate
from fastsmo._models.progress import Progress
from fastsmo._solvers.decomposition import FRESH_DEAR, Settings, with_cache
from fastsmo._solvers.encoding import Layout
from fastsmo._solvers.gram import ComputedGram, Gram
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.linear.blas import serial_blas
from fastsmo._solvers.linear.gram import LinearGram, suits_linear_methods
from fastsmo._solvers.matrix import Matrix
from fastsmo._solvers.precision import checked, choose_gram
from fastsmo._solvers.problem import Problem
from fastsmo._solvers.workers import Workers

SHARED = 0.9  # problems with this share of all the rows need much the same entries


@dataclass(frozen=True)
class Task:
    """A problem that is set up only when its turn comes, or a machine that needs no training."""

    set_up: Callable[[], Problem] | Machine
    size: int = 0


@dataclass(frozen=True)
class Calibration:
    weights: NDArray
    seed: int


def gram_for(
    X: Matrix, layout: Layout, kernel: Kernel, tasks: Sequence[Task], tol: float, workers: Workers
) -> ComputedGram:
    sizes = [task.size for task in tasks]
    if kernel.name == "linear" and suits_linear_methods(layout, X.shape[0], sizes):
        return checked(LinearGram(X, layout, kernel, workers))
    return choose_gram(X, layout, kernel, tol, workers)


def train(
    gram: Gram,
    tasks: Sequence[Task],
    settings: Settings,
    progress: Progress,
    calibration: Calibration | None = None,
) -> list[Machine]:
    n_rows, workers = len(gram.diagonal), gram.workers
    shared = sum(task.size > SHARED * n_rows for task in tasks) > 1
    if type(gram) is ComputedGram and _pays_to_store(gram, shared, settings.cache_bytes):
        gram = gram.stored()
    # One-vs-rest problems all want the same dear rows, so they take turns with a single cache.
    in_turn = shared and type(gram) is ComputedGram and gram.is_dear
    if in_turn:
        gram = with_cache(gram, np.arange(n_rows), settings.cache_bytes)
    n_at_once = 1 if in_turn else min(len(tasks), workers.n_threads)
    settings = replace(
        settings, cache_bytes=settings.cache_bytes / n_at_once, on_round=progress.show_gap
    )

    def run(index: int) -> Machine:
        machine = tasks[index].set_up
        if not isinstance(machine, Machine):
            problem = machine()
            if isinstance(gram, LinearGram) and settings.max_iter < 0:
                problem = gram.head_start(problem, settings.tol)
            cached = with_cache(gram, problem.samples, settings.cache_bytes)
            solution = solve(cached, problem, settings)
            machine = Machine.of(problem, solution)
            if calibration:
                weights, seed = calibration.weights, calibration.seed + index
                sigmoid = calibrate(cached, problem, solution, settings, weights, seed)
                machine = replace(machine, sigmoid=sigmoid)
        progress.finish_one(machine.gap)
        return machine

    order = sorted(range(len(tasks)), key=lambda index: -tasks[index].size)
    with serial_blas() if isinstance(gram, LinearGram) else nullcontext():
        machines = [run(index) for index in order] if in_turn else workers.map(run, order)
    return [machine for _, machine in sorted(zip(order, machines, strict=True))]


def _pays_to_store(gram: ComputedGram, shared: bool, cache_bytes: float) -> bool:
    """Whether most entries will be needed. Then symmetry gives half of them for nothing."""
    n_rows = len(gram.diagonal)
    mostly_support = gram.layout.n_features >= n_rows  # in so many dimensions, few rows are inner
    wanted = gram.is_dear and (n_rows <= 2 * FRESH_DEAR or mostly_support or shared)
    return wanted and gram.bytes_to_store() <= cache_bytes
