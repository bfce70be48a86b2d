"""The sigmoid of each machine, fitted on cross-validated decision values."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.folds import N_FOLDS, Folds, leave_out, note_changes
from fastsmo._compiled.platt import fit_sigmoid
from fastsmo._compiled.selection import Variables
from fastsmo._models.finishing import margin_of
from fastsmo._solvers.batch import LARGEST_SMALL, cross_validate_batch
from fastsmo._solvers.decomposition import Decomposition, Settings
from fastsmo._solvers.gram import Gram
from fastsmo._solvers.problem import Problem, Solution
from fastsmo._solvers.stack import Solutions, Stack

FOLD_TOL = 0.1  # in margins; far below the scatter of the values that the sigmoid is fitted to
# A row beyond the margin has the same value whether or not it is trained on. Those beyond this many
# margins are also unlikely to support any fold's model, and so sit the refits out.
REACH = 1.5


def deal_folds(
    labels: NDArray, n_folds: int, random: np.random.RandomState | np.random.Generator
) -> NDArray:
    """Each row's fold, when each class's rows are shuffled and dealt out in turn."""
    order, fold_of = random.permutation(len(labels)), np.empty(len(labels), np.intp)
    fold_of[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(order)) % n_folds
    return fold_of


@dataclass(frozen=True)
class Calibration:
    weights: NDArray
    counts: NDArray  # copies of a row count as one observation between them
    fold_of: NDArray

    @classmethod
    def of(
        cls, labels: NDArray, weights: NDArray, originals: NDArray, random: np.random.RandomState
    ) -> "Calibration":
        """`originals` are those of the rows with a weight. A copy must not train its own fold."""
        rows, counts = np.flatnonzero(weights), np.zeros(len(labels))
        firsts = rows[originals == np.arange(len(rows))]
        counts[rows] = 1 / np.bincount(originals)[originals]
        fold_of = np.zeros(len(labels), np.intp)
        fold_of[firsts] = deal_folds(labels[firsts], N_FOLDS, random)
        fold_of[rows] = fold_of[rows[originals]]
        return cls(weights, counts, fold_of)

    def sigmoids(self, gram: Gram, solved: Solutions, settings: Settings) -> NDArray:
        """For each machine, the slope and offset that turn its decision values into logits."""
        problems = [solved.stack[index] for index in range(len(solved.stack))]
        solutions = [solved[index] for index in range(len(problems))]
        values, nears, cores, outputs = zip(*map(_core, problems, solutions), strict=True)
        # With a small C all the values are close together, and the tolerance must shrink with them.
        spreads = np.array([output.max() - output.min() for output in outputs])
        tols = np.maximum(FOLD_TOL * np.minimum(1.0, spreads / 3), 1e-3 * settings.tol)
        if gram.is_dear or max(map(len, outputs)) > LARGEST_SMALL:
            changes = [
                self._cross_validate(gram, core, output, replace(settings, tol=tol, verified=False))
                for core, output, tol in zip(cores, outputs, tols, strict=True)
            ]
        else:
            changes = cross_validate_batch(
                gram, Stack.of(*cores), outputs, tols, self.fold_of, self.counts
            )
        for own, near, change in zip(values, nears, changes, strict=True):
            own[near] += change
        signs = [problem.upper > 0 for problem in problems]
        weights = [self.weights[problem.samples] for problem in problems]
        counts = [self.counts[problem.samples] for problem in problems]
        return np.array([*map(fit_sigmoid, values, signs, weights, counts)])

    def _cross_validate(
        self, gram: Gram, core: Problem, output: NDArray, settings: Settings
    ) -> NDArray:
        full = Variables(core.target, core.lower, core.upper, core.group, core.start, output)
        folds = Folds(
            self.fold_of[core.samples],
            self.counts[core.samples],
            np.zeros(len(output)),
            np.zeros(1),
        )

        def refit(fold: int) -> None:
            lower, upper, start = np.empty((3, len(output)))
            if leave_out(full, folds, fold, full._replace(lower=lower, upper=upper, beta=start)):
                rest = replace(
                    core, lower=lower, upper=upper, start=start, known=(core.start, output)
                )
                solution = Decomposition(gram, rest, settings).solve()
                note_changes(full, folds, fold, solution.output)

        if gram.is_dear:  # its cache serves one solver at a time
            for fold in range(N_FOLDS):
                refit(fold)
        else:
            gram.workers.map(refit, range(N_FOLDS))
        return folds.changes


def _core(problem: Problem, solution: Solution) -> tuple[NDArray, NDArray, Problem, NDArray]:
    """All decision values, the rows within reach, their solved problem, and their outputs.

    A ν-classifier becomes the one with the C that gives the same solution.
    """
    margin, signs = margin_of(problem, solution.levels), np.sign(problem.upper + problem.lower)
    output = solution.output / margin
    values = output + sum(solution.levels.tolist()) / len(solution.levels) / margin
    near = ((signs * values < REACH) | (solution.beta != 0)).nonzero()[0]
    lower, upper, start = (
        own[near] / margin for own in (problem.lower, problem.upper, solution.beta)
    )
    core = Problem(
        problem.samples[near], signs[near], lower, upper, np.zeros(len(near), np.int8), start
    )
    return values, near, core, output[near]
