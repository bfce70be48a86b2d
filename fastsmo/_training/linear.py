"""Fitting the linear models, for one C or along a path of several."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.platt import fit_sigmoid
from fastsmo._compiled.tiles import DOUBLES
from fastsmo._matrix import Matrix, cut, cut_by_size, rows_of
from fastsmo._operators.design import Design, RowDesign
from fastsmo._progress import Progress
from fastsmo._solvers.linear.crammer_singer import JointLoss
from fastsmo._solvers.linear.lasso import minimise_l1
from fastsmo._solvers.linear.loss import Loss, Outcome, RowLoss, Stopping, make_terms
from fastsmo._solvers.linear.methods import minimise, minimise_together, passes_of_descent
from fastsmo._threads import Workers, serial_blas
from fastsmo._training.calibration import N_FOLDS, calibration_folds
from fastsmo._training.codings import Targets
from fastsmo._training.model import LinearDecision, Model, Report

NEGLIGIBLE_COST = 1e-100  # stands in for zero, which the losses would divide by
FOLD_TOL = 1e-3  # for the fits that only feed a sigmoid
FEWEST_FOR_LANES = 2 * DOUBLES  # fewer problems gain more from threads
WIDEST_FOR_LANES = 2**19  # features; each thread then holds 64 MB of weights


class Solved(NamedTuple):
    """Each problem's solution, which can start another."""

    weights: NDArray  # (problems, width)
    duals: list  # None where they are not kept

    def of(self, problems: slice) -> "Solved":
        return Solved(self.weights[problems], self.duals[problems])


@dataclass(frozen=True)
class LinearSpecification:
    C: float
    stopping: Stopping
    workers: Workers
    title: str = ""  # of a progress bar, if one is wanted
    epsilon: float | None = None  # of a regressor
    is_squared: bool = False
    is_l1: bool = False
    is_joint: bool = False  # Crammer and Singer's loss
    bias: float = 0.0  # the constant feature
    random: np.random.RandomState | None = None  # deals the folds, if probabilities are wanted
    keeps_duals: bool = False

    def path(
        self, X: Matrix, targets: Targets, costs: Sequence[float], start: Model | None = None
    ) -> Iterator[Model]:
        """The model for each C in `costs`. Each starts from the one before."""
        rows, design = self.design(X, targets)
        own = targets.take(rows)
        coding = targets.coding
        solved = self.solved(start) if start else None
        folds = [*calibration_folds(X, targets, rows, self.random)] if self.random else []
        for C in costs:
            spec = replace(self, C=C, keeps_duals=self.keeps_duals or len(costs) + len(folds) > 1)
            solved, report = spec.solve(design, own, solved, X, rows)
            weights = spec.by_machine(solved, coding)
            if folds:
                parts = cut(len(solved.weights), len(folds))
                sigmoids = (
                    spec.calibrate(design, part.take(rows), table[rows], solved.of(span), X, rows)
                    for (part, table), span in zip(folds, parts, strict=True)
                )
                coding = coding.with_sigmoids(np.vstack([*sigmoids]))
            intercept = self.bias * weights[:, -1] if self.bias else 0.0
            decision = LinearDecision(np.ascontiguousarray(weights[:, :-1]), intercept)
            yield Model(
                decision, coding, report._replace(duals=solved.duals if self.keeps_duals else None)
            )

    def design(self, X: Matrix, targets: Targets) -> tuple[NDArray, RowDesign]:
        """The rows that count, and their matrix."""
        coding, values, weights = targets
        is_joint = self.is_joint and not coding.n_outputs
        rows = np.flatnonzero(weights * coding.class_weight[values] if is_joint else weights)
        return rows, RowDesign(rows_of(X), X.shape[1], self.bias, self.workers).take(rows)

    def solved(self, model: Model) -> Solved:
        """A fitted model's weights, as its problems have them."""
        weights = model.decision.with_constant(self.bias)
        weights = weights.T.reshape(1, -1) if self._is_one_problem(model.coding) else weights
        return Solved(weights, model.report.duals or [None] * len(weights))

    def by_machine(self, solved: Solved, coding: Any) -> NDArray:
        """The weights, with a row for each machine."""
        if self._is_one_problem(coding):
            return solved.weights.reshape(-1, coding.n_classes).T
        return solved.weights

    def losses(self, design: Any, targets: Targets) -> list[Callable[[], Loss]]:
        """A loss for each problem, each made when its turn comes."""
        coding, labels, weights = targets
        if self._is_one_problem(coding):
            costs = np.maximum(self.C * weights * coding.class_weight[labels], NEGLIGIBLE_COST)
            return [partial(JointLoss, design, labels, coding.n_classes, costs)]
        return [
            partial(self._row_loss, design, part, label)
            for part in targets.parts()
            for label in _positives(coding)
        ]

    def solve(
        self, design: Design, targets: Targets, start: Solved | None, *data: Any
    ) -> tuple[Solved, Report]:
        """`data` are X and the design's rows in it, which the L1 penalty reads by columns."""
        makers, goal = self.losses(design, targets), self.stopping
        coding = targets.coding
        width = design.width * (coding.n_classes if self._is_one_problem(coding) else 1)
        solved = Solved(np.empty((len(makers), width)), [None] * len(makers))
        earlier = start if start and start.weights.shape == solved.weights.shape else None
        is_many = len(makers) >= FEWEST_FOR_LANES and width <= WIDEST_FOR_LANES
        in_lanes = is_many and not self.is_l1 and passes_of_descent(makers[0](), goal) > 0

        def run(problems: range) -> list[tuple[int, bool]]:
            losses: list[Any] = [makers[at]() for at in problems]
            for at, loss in zip(problems, losses, strict=True):
                loss.start_from(earlier and earlier.duals[at])
            guess = earlier and earlier.weights[problems[0]]
            if in_lanes:
                outcomes = minimise_together(losses, goal)
            else:
                outcomes = [self._minimise(losses[0], guess, *data)]
            for at, loss, outcome in zip(problems, losses, outcomes, strict=True):
                solved.weights[at] = outcome.weights
                solved.duals[at] = loss.beta if self.keeps_duals else None
            progress.finish(len(problems))
            return [outcome[1:] for outcome in outcomes]

        spans = cut_by_size(len(makers), DOUBLES if in_lanes else 1)
        with serial_blas(), Progress(bool(self.title), self.title, len(makers)) as progress:
            ends = self.workers.map(run, [range(len(makers))[span] for span in spans])
        n_iter, converged = zip(*chain(*ends), strict=True)
        return solved, Report(max(n_iter), None if all(converged) else 1)

    def calibrate(
        self, design: Design, targets: Targets, folds: NDArray, solved: Solved, *data: Any
    ) -> NDArray:
        """Each machine's sigmoid, from its values for the rows that each fold holds out."""
        (coding, labels, _), (weights, counts, fold_of) = targets, folds.T.copy()
        stopping = replace(self.stopping, tol=max(self.stopping.tol, FOLD_TOL))
        spec = replace(self, stopping=stopping, title="", keeps_duals=False)
        positives = _positives(coding)
        values = np.array([*map(design.dot, self.by_machine(solved, coding))])
        for is_held in (fold_of == fold for fold in range(N_FOLDS)):
            rest = targets._replace(weights=targets.weights * ~is_held)
            totals = np.bincount(labels, weights * ~is_held, coding.n_classes)
            if is_held.any() and np.count_nonzero(totals) > 1:
                refitted = self.by_machine(spec.solve(design, rest, solved, *data)[0], coding)
                for machine in np.flatnonzero(totals[positives]):  # or it had no positive row
                    values[machine, is_held] = design.dot(refitted[machine])[is_held]
        pairs = zip(values, positives, strict=True)
        return np.array(
            [fit_sigmoid(own, labels == label, weights, counts) for own, label in pairs]
        )

    def _minimise(self, loss: Any, guess: Any, X: Any = None, rows: Any = None) -> Outcome:
        """Rows that count for nothing are left out, where the design allows it."""
        own, counted = loss, loss.costs > NEGLIGIBLE_COST
        if isinstance(loss, RowLoss) and rows is not None and 0 < counted.sum() < len(counted):
            own, rows = loss.take(counted), rows[counted]
        if self.is_l1:
            return minimise_l1(own, X, rows, self.stopping, guess)
        outcome = minimise(own, self.stopping, guess)
        if own is not loss:
            loss.beta[counted] = own.beta
        return outcome

    def _is_one_problem(self, coding: Any) -> bool:
        return self.is_joint and coding.n_classes > 2

    def _row_loss(self, design: Design, targets: Targets, positive: int) -> Loss:
        """As in LIBLINEAR, over two classes each one's weight counts only in its own problem."""
        # With two classes, w₁ = -w₀ makes the joint loss a hinge in w₁ - w₀, at 2 C.
        (coding, y, weights), C = targets, self.C * (1 + self.is_joint)
        if self.epsilon is None:
            is_own, by_class = y == positive, coding.class_weight
            others = by_class[0] if len(by_class) == 2 else 1.0
            y, weights = 2.0 * is_own - 1, weights * np.where(is_own, by_class[positive], others)
        costs = np.maximum(C * weights, NEGLIGIBLE_COST)
        terms = make_terms(y, costs, epsilon=self.epsilon, squared=self.is_squared)
        return RowLoss(design, terms, costs)


def _positives(coding: Any) -> list[int]:
    """The class that each machine tells from the rest. Two classes need only one machine."""
    return [*range(coding.n_classes)] if coding.n_classes > 2 else [1]
