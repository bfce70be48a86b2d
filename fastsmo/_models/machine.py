"""One binary problem, solved and reduced to what a model keeps of it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._solvers.decomposition import RUNAWAY, Decomposition, Settings
from fastsmo._solvers.gram import Gram
from fastsmo._solvers.problem import Problem, Solution, Stop

# A ν-classifier is divided by its margin, and so is its gap. It is solved on until the gap is this
# share of the margin.
GAP_PER_MARGIN = 0.1
NO_MARGIN = 1e-12  # relative to the kernel's values, a smaller one is rounding
FAR_FROM_OPTIMAL = 1e-3  # a gap that no merely tight `tol` explains
MARGIN_EFFORT = 10  # times the steps that `tol` itself took


class Machine(NamedTuple):
    """f(x) = Σ coefficients[i] K(support[i], x) + intercept."""

    support: NDArray = np.zeros(0, np.intp)
    coefficients: NDArray = np.zeros(0)
    bounded: NDArray = np.zeros(0, np.intp)  # the support rows that are at their bounds
    intercept: float = 0.0
    gap: float = 0.0
    objective: float = 0.0
    n_steps: int = 0
    stop: Stop = Stop.CONVERGED
    history: NDArray = np.zeros((1, 2))
    sigmoid: tuple[float, float] = (0.0, 0.0)  # the logit's slope and offset, once calibrated
    output: NDArray | None = None  # f less its intercept on the problem's samples, if it is large

    @classmethod
    def of(cls, problem: Problem, solution: Solution) -> "Machine":
        coefficients, margin = problem.per_sample(solution.beta), margin_of(problem, solution)
        support, levels = coefficients.nonzero()[0], solution.levels.tolist()
        terms = (
            solution.beta
            * (solution.output / 2 - problem.target.reshape(-1, len(coefficients))).ravel()
        )
        return cls(
            problem.samples[support],
            coefficients[support] / margin,
            problem.samples[
                np.abs(coefficients) == (problem.upper - problem.lower)[: len(coefficients)]
            ],
            sum(levels) / len(levels) / margin,
            solution.gap,
            float(terms.sum()) / margin**2,
            solution.n_steps,
            solution.stop,
            solution.history,
        )


def margin_of(problem: Problem, solution: Solution) -> float:
    """What the solution is divided by, so that free support vectors have decision values of ±1."""
    if not problem.has_margin:
        return 1.0
    return abs(_signed_margin(solution)) or 1.0


def _signed_margin(solution: Solution) -> float:
    return float(solution.levels[1] - solution.levels[0]) / 2


def finish(gram: Gram, problem: Problem, settings: Settings, solution: Solution) -> Solution:
    """What a solver has left undone, or a `ValueError` if the problem has no optimum."""
    if solution.stop is Stop.MAX_ITER and solution.n_steps != settings.max_iter:
        if np.abs(solution.beta).max() < RUNAWAY:
            solution = Decomposition.resuming(gram, problem, settings, solution).solve()
        else:
            solution = Decomposition(gram, problem, settings).solve()
    if problem.has_margin:
        solution = _find_margin(gram, problem, settings, solution)
    if solution.stop is Stop.ROUNDING and problem.is_unbounded and solution.gap > FAR_FROM_OPTIMAL:
        raise ValueError(
            "C=inf asks for a hard margin, but the data are not separable with this kernel. "
            "Use a finite C."
        )
    return solution


def _find_margin(gram: Gram, problem: Problem, settings: Settings, first: Solution) -> Solution:
    scale = float(np.square(gram.sizes[problem.samples]).mean())
    is_clear = GAP_PER_MARGIN * _signed_margin(first) > max(first.gap, NO_MARGIN * scale)
    if is_clear or first.stop is not Stop.CONVERGED:
        return first
    budget = settings.max_iter
    if budget < 0:
        budget = max(10**6, MARGIN_EFFORT * first.n_steps)
    solution = first
    while solution.stop is Stop.CONVERGED and solution.gap > max(
        NO_MARGIN * scale, GAP_PER_MARGIN * _signed_margin(solution)
    ):
        tighter = replace(settings, tol=solution.gap / 30 / problem.tol_scale, max_iter=budget)
        solution = Decomposition.resuming(gram, problem, tighter, solution).solve()
    if solution.gap <= first.gap and _signed_margin(solution) > max(
        solution.gap, NO_MARGIN * scale
    ):
        return solution._replace(stop=Stop.CONVERGED)
    if abs(_signed_margin(first)) <= NO_MARGIN * max(scale, 1.0):
        raise ValueError(
            "No margin exists at this nu: the kernel cannot tell the classes apart, so the dual "
            "coefficients would not be finite. Raise nu, or use SVC."
        )
    return first._replace(stop=Stop.NO_MARGIN)
