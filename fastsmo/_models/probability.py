"""Probabilities: a sigmoid for each machine, fitted on held-out values, and their coupling."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, softmax

from fastsmo._compiled.platt import fit_sigmoid
from fastsmo._models.machine import margin_of
from fastsmo._models.multiclass import class_pairs
from fastsmo._solvers.decomposition import Decomposition, Settings
from fastsmo._solvers.formulations import classification
from fastsmo._solvers.gram import Gram
from fastsmo._solvers.problem import Problem, Solution

N_FOLDS = 5
FOLD_TOL = 0.1  # in margins; far below the scatter of the values that the sigmoid is fitted to
LEAST_SLOPE = 1e-3  # logits for each standard deviation: probabilities never run backwards
LEAST_CHANCE = 1e-7  # keeps the coupling's system regular
COUPLING_ENTRIES = 2**20  # of the systems that are solved at once


def calibrate(
    gram: Gram,
    problem: Problem,
    solution: Solution,
    settings: Settings,
    weights: NDArray,
    seed: int,
) -> tuple[float, float]:
    """The slope and offset that turn the machine's decision values into logits."""
    positive = problem.upper > 0
    values = held_out_values(gram, problem, solution, settings, seed)
    n_positive, n_negative = np.count_nonzero(positive), np.count_nonzero(~positive)
    targets = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    weights = weights[problem.samples] / weights[problem.samples].sum()
    mean = (weights * values).sum()
    spread = np.sqrt((weights * (values - mean) ** 2).sum()) or 1.0
    slope, offset = fit_sigmoid((values - mean) / spread, targets, weights)
    if slope < LEAST_SLOPE:  # the values say nothing, which leaves the classes' shares
        share = (weights * targets).sum()
        slope, offset = LEAST_SLOPE, np.log(share / (1 - share))
    return float(slope / spread), float(offset - slope * mean / spread)


def held_out_values(
    gram: Gram, problem: Problem, solution: Solution, settings: Settings, seed: int
) -> NDArray:
    """Each sample's decision value from a model that was trained without its fold.

    A fold starts from the full solution. Its samples stay in the problem with both bounds at zero,
    so the solver keeps their outputs up to date. A ν-classifier is refitted with its equivalent C.
    """
    positive, margin = problem.upper > 0, margin_of(problem, solution)
    costs = (problem.upper - problem.lower) / margin
    beta, output = solution.beta / margin, solution.output / margin
    values = output + solution.levels.mean() / margin
    order = np.random.default_rng(seed).permutation(len(beta))
    fold_of = np.empty(len(beta), np.intp)
    fold_of[order[np.argsort(positive[order], kind="stable")]] = np.arange(len(beta)) % N_FOLDS
    # With a small C all the values are close together, and `tol` must shrink with them.
    tol = max(FOLD_TOL * min(1.0, output.std()), settings.tol * 1e-3)
    loose = replace(settings, tol=tol, verified=False)

    def refit(fold: int) -> None:
        held = fold_of == fold
        if not beta[held].any() or np.ptp(positive[~held].view(np.int8)) == 0:
            return  # the model stays as it is, or would lose a whole class
        rest = classification(problem.samples, positive, np.where(held, 0.0, costs))
        refitted = Decomposition(gram, rest.starting_near(beta), loose, (beta, output)).solve()
        # The intercept can jump by a whole margin between folds, so their means are aligned.
        change = refitted.output - output
        values[held] += change[held] - change.mean()

    for fold in range(N_FOLDS):
        refit(fold)
    return values


def probabilities(decisions: NDArray, sigmoids: NDArray, live: NDArray, paired: bool) -> NDArray:
    """(rows, classes) from (machines, rows). Classes that are not `live` had no weight."""
    logits = decisions * sigmoids[:, :1] + sigmoids[:, 1:]
    if len(live) == 2:
        return expit(np.column_stack([-logits[0], logits[0]]))
    chances = np.zeros((decisions.shape[1], len(live)))
    if not paired:
        chances[:, live] = softmax(log_expit(logits[live]), axis=0).T
        return chances
    first, second = class_pairs(len(live))
    wins = np.clip(expit(logits[live[first] & live[second]]), LEAST_CHANCE, 1 - LEAST_CHANCE)
    n_live = np.count_nonzero(live)
    step = max(1, COUPLING_ENTRIES // n_live**2)
    for start in range(0, len(chances), step):
        chances[start : start + step, live] = couple(wins[:, start : start + step].T, n_live)
    return chances


def couple(wins: NDArray, n_classes: int) -> NDArray:
    """The p that minimises Σ (r_ji p_i - r_ij p_j)² with Σp = 1, where r_ij = P(i | i or j).

    This is the second method of Wu, Lin and Weng, "Probability estimates for multi-class
    classification by pairwise coupling" (2004). With the sum written as pᵀQp, p ∝ (Q + 11ᵀ)⁻¹ 1.
    """
    first, second = class_pairs(n_classes)
    beaten = np.zeros((len(wins), n_classes, n_classes))  # [i, j] is r_ji
    beaten[:, second, first], beaten[:, first, second] = wins, 1 - wins
    system = 1 - beaten * beaten.transpose(0, 2, 1)
    diagonal = np.arange(n_classes)
    system[:, diagonal, diagonal] += np.einsum("nij,nij->ni", beaten, beaten)
    chances = np.maximum(np.linalg.solve(system, np.ones(n_classes)), 0.0)
    return chances / chances.sum(axis=1, keepdims=True)
