"""Fitting an exact kernel model, with no estimator: all its problems, on one kernel matrix."""

import warnings
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from fastsmo import _planner as planner
from fastsmo._matrix import Matrix, padded, spread_evenly
from fastsmo._operators.base import NO_ROWS, Operator, neighbour_mass, weights_of
from fastsmo._operators.stored import weighted_sum
from fastsmo._progress import Progress
from fastsmo._solvers.batch import solve_batch
from fastsmo._solvers.decomposition import Decomposition, Settings
from fastsmo._solvers.finishing import finish
from fastsmo._solvers.formulations import Formulation
from fastsmo._solvers.linear.head_start import head_start
from fastsmo._solvers.problem import Solutions, Stack
from fastsmo._solvers.spread import kernel_spread
from fastsmo._threads import serial_blas
from fastsmo._training.calibration import (
    N_FOLDS,
    PROBE_ROWS,
    calibration_folds,
    fit_sigmoids,
)
from fastsmo._training.codings import Problems, Targets
from fastsmo._training.kernel_weights import learn_weights
from fastsmo._training.machines import Machines
from fastsmo._training.model import KernelDecision, Model, Report
from fastsmo._training.warm_starts import FoldWarmStart, PathWarmStart, WarmStart
from fastsmo.kernels import Kernel
from fastsmo.kernels._device import on_device

IDENTITY_MASS = 0.01  # with less, a row's neighbours hardly move its decision value
FEWEST_ROWS = 20  # fewer may well be far apart


@dataclass(frozen=True)
class Specification:
    kernel: Kernel
    formulation: Formulation
    settings: Settings
    random: np.random.RandomState | None = None  # deals the folds, if probabilities are wanted
    title: str = ""  # of a progress bar, if one is wanted
    device: str = "cpu"

    def operator(self, X: Matrix, sizes: NDArray) -> Operator:
        """The fitted kernel's matrix, for problems with these numbers of rows."""
        kernel = self.kernel.centred() if self.formulation.sums_to_zero else self.kernel
        limits = self.settings.tol, self.settings.cache_bytes, self.settings.workers
        return on_device(kernel, self.device).operator(X, self.formulation.n_sides * sizes, *limits)


def fit(X: Matrix, targets: Targets, spec: Specification, start: WarmStart | None = None) -> Model:
    """The kernel must be `fitted`."""
    problems, workers = targets.problems(), spec.settings.workers
    if spec.kernel.is_learned:
        spec, operator, start = _learn_kernel(X, problems, spec, start)
    else:
        operator = spec.operator(X, problems.sizes)
    if spec.random is not None:
        problems = problems_with_folds(X, targets, spec, operator, np.arange(X.shape[0]))
    with Progress(bool(spec.title), spec.title, len(problems.sizes)) as progress:
        machines = solve(operator, problems, spec.formulation, spec.settings, start, progress)
    is_suspect = spec.kernel.is_local and FEWEST_ROWS <= X.shape[0] < 2 * len(machines.support)
    is_identity = is_suspect and neighbour_mass(operator, IDENTITY_MASS, workers) < IDENTITY_MASS
    origin = operator.origin
    del operator  # makes room for the model's copy of its vectors
    workers.release()
    model = assemble(X, targets, spec, machines, origin)
    return replace(model, report=model.report._replace(is_identity=True)) if is_identity else model


def _learn_kernel(
    X: Matrix, problems: Problems, spec: Specification, start: WarmStart | None
) -> tuple[Specification, Operator, WarmStart | None]:
    """The specification with its kernel's weights, that kernel's matrix, and a warm start."""
    kernel: Any = spec.kernel
    settings, n_rows = replace(spec.settings, keeps_states=True), X.shape[0]
    workers, form = settings.workers, spec.formulation
    limits = form.n_sides * problems.sizes, settings.tol, settings.cache_bytes, workers
    terms = [own.operator(X, *limits) for own in kernel.parts]
    room = settings.cache_bytes - (len(terms) + 1) * 8 * n_rows * padded(n_rows)

    def operator_for(weights: NDArray) -> Operator:
        operator = replace(spec, kernel=replace(kernel, weights=weights)).operator(
            X, problems.sizes
        )
        return operator if room < 0 else weighted_sum(terms, weights, operator, workers)

    def objective(weights: NDArray) -> tuple[float, NDArray]:
        nonlocal start
        machines = solve(operator_for(weights), problems, form, settings, start)
        start = WarmStart(*machines.matrix(), form.C)
        beta = machines.states[:, 0]  # not yet divided by a ν-classifier's margin
        support, matrix = machines._replace(coefficients=beta[beta != 0]).matrix()
        outputs = (term.matmat(support, weights_of(matrix), support, workers) for term in terms)
        q = np.array([max(0.0, matrix.multiply(own).sum()) for own in outputs])
        return (-machines.objectives.sum() if form.has_targets else -weights @ q / 2), q

    if room >= 0:
        terms = [term.stored(workers) for term in terms]
    weights, is_converged = learn_weights(objective, kernel.weights, kernel.p)
    if not is_converged:
        warnings.warn(
            "The weights of Learned did not converge. Lower tol, or raise p.",
            ConvergenceWarning,
            stacklevel=5,
        )
    return replace(spec, kernel=replace(kernel, weights=weights)), operator_for(weights), start


def problems_with_folds(
    X: Matrix, targets: Targets, spec: Specification, operator: Operator, rows: NDArray
) -> Problems:
    """The problems, ready to be calibrated. `rows` are the training rows among X, in order."""
    assert spec.random is not None
    if is_kernel := not spec.kernel.has_vectors:
        probe = spread_evenly(X.shape[0], PROBE_ROWS)
        X = operator.entries(probe, np.arange(X.shape[0]), spec.settings.workers).T.copy()
    parts = calibration_folds(X, targets, rows, spec.random, is_kernel)
    return Problems.join([part.problems().with_folds(folds) for part, folds in parts])


def assemble(
    X: Matrix, targets: Targets, spec: Specification, machines: Machines, origin: Any
) -> Model:
    """The model of machines that were solved on X."""
    coding, labels = targets.coding, targets.coding.groups(targets.values)
    decision = KernelDecision.of(spec.kernel, X, labels, machines, spec.settings.tol).about(origin)
    is_bounded = np.zeros(len(labels), bool)
    is_bounded[machines.bounded] = True
    report = Report.of(machines, spec.formulation.C)
    report = report._replace(training_shape=X.shape, bounded=is_bounded[decision.support])
    if spec.random is not None:
        coding = coding.with_sigmoids(machines.sigmoids)
    return Model(decision, coding, report)


def solve(
    operator: Operator,
    problems: Problems,
    formulation: Formulation,
    settings: Settings,
    start: WarmStart | PathWarmStart | FoldWarmStart | None = None,
    progress: Progress | None = None,
) -> Machines:
    sizes, workers = formulation.n_sides * problems.sizes, settings.workers
    bar = progress or Progress()
    plan = planner.plan(operator, sizes, settings.cache_bytes, workers)
    if not settings.keeps_states:  # a search sets one limit for all its fits
        workers.limit_workspaces(planner.count_workspaces(int(sizes.max()), plan.spare_bytes))
    settings = replace(settings, cache_bytes=plan.cache_bytes, on_round=bar.show_gap)
    starter = start and start.starter(problems.sizes, len(operator.diagonal), formulation.C)
    spread = cache(lambda: min(1.0, kernel_spread(operator, workers)))

    def run(span: slice) -> Machines:
        if sizes[span.start] == 0:
            bar.finish(span.stop - span.start)
            return Machines.constant(problems.constants[span])
        subsets = problems.subsets(span)
        stack, folds = formulation.stack(subsets), subsets.folds
        del subsets
        if starter:
            stack = starter(stack, span.start)
        if stack.whole.is_homogeneous:  # with no targets, the kernel's values set the scale
            stack = stack.tighter(spread())
        if plan.for_batches and sizes[span.start] <= planner.LARGEST_SMALL:
            own, solved = plan.for_batches, solve_batch(plan.for_batches, stack, settings)
        else:
            own = plan.operator.cached(stack.whole.samples, plan.cache_bytes, workers)
            solved = _solve_large(own, stack, settings)
        needs_last_step = stack.whole.is_homogeneous or stack.whole.n_groups > 1  # the ν forms
        for index in (solved.stops.astype(bool) | needs_last_step).nonzero()[0]:
            solved[index] = finish(own, stack[index], settings, solved[index])
        machines = Machines.of(solved, keeps_states=settings.keeps_states)
        if folds is not None:
            machines.sigmoids[:] = fit_sigmoids(own, solved, folds, settings)
        bar.finish(len(machines.gaps), machines.gaps[-1])
        return machines

    largest = planner.LARGEST_SMALL * bool(plan.for_batches and formulation.n_sides == 1)
    runs = planner.group_problems(sizes, largest, workers.n_idle, N_FOLDS**problems.has_folds)
    order = sorted(range(len(runs)), key=lambda at: -sizes[runs[at].start])  # the largest first
    with serial_blas() if operator.features(NO_ROWS, workers) else nullcontext():
        parts = workers.map(run, [runs[at] for at in order], in_turn=plan.operator.is_serial)
    return Machines.join([part for _, part in sorted(zip(order, parts, strict=True))])


def _solve_large(operator: Operator, stack: Stack, settings: Settings) -> Solutions:
    problem = stack.whole
    if settings.max_iter < 0:
        problem = head_start(operator, problem, settings.tol, settings.workers)
    return Solutions.of(stack, Decomposition(operator, problem, settings).solve())
