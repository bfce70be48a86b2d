"""One binary problem, solved and reduced to what a model keeps of it."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from fastsmo._solvers.decomposition import Decomposition, Settings
from fastsmo._solvers.gram import Gram
from fastsmo._solvers.problem import Problem, Solution, Stop

# A ν-classifier is divided by its margin, and so is its gap. It is solved on until the gap is this
# share of the margin.
GAP_PER_MARGIN = 0.1
NO_MARGIN = 1e-12  # relative to the kernel's values, a smaller one is rounding
FAR_FROM_OPTIMAL = 1e-3  # a gap that no merely tight `tol` explains
MARGIN_EFFORT = 10  # times the steps that `tol` itself took


@dataclass(frozen=True)
class Machine:
    """f(x) = Σ coefficients[i] K(support[i], x) + intercept."""

    support: NDArray = field(default_factory=lambda: np.zeros(0, np.intp))
    coefficients: NDArray = field(default_factory=lambda: np.zeros(0))
    intercept: float = 0.0
    gap: float = 0.0
    objective: float = 0.0
    n_steps: int = 0
    stop: Stop = Stop.CONVERGED
    history: list[tuple[int, float]] = field(default_factory=list)
    sigmoid: tuple[float, float] = (0.0, 0.0)  # the logit's slope and offset, once calibrated

    @classmethod
    def of(cls, problem: Problem, solution: Solution) -> "Machine":
        coefficients, margin = problem.per_sample(solution.beta), margin_of(problem, solution)
        objective = (coefficients * solution.output).sum() / 2
        objective -= (problem.target * solution.beta).sum()
        support = np.flatnonzero(coefficients)
        return cls(
            problem.samples[support],
            coefficients[support] / margin,
            float(solution.levels.sum() / len(solution.levels) / margin),
            solution.gap,
            float(objective / margin**2),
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


def solve(
    gram: Gram, problem: Problem, settings: Settings, known: tuple[NDArray, NDArray] | None = None
) -> Solution:
    """The problem's optimum, or a `ValueError` if it turns out to have none."""
    solution = Decomposition(gram, problem, settings, known).solve()
    if problem.has_margin:
        solution = _find_margin(gram, problem, settings, solution)
    if solution.stop is Stop.ROUNDING and problem.is_unbounded and solution.gap > FAR_FROM_OPTIMAL:
        raise ValueError(
            "C=inf asks for a hard margin, but the data are not separable with this kernel. "
            "Use a finite C."
        )
    return solution


def _find_margin(gram: Gram, problem: Problem, settings: Settings, first: Solution) -> Solution:
    if first.stop is not Stop.CONVERGED:
        return first
    scale = float(np.square(gram.sizes[problem.samples]).mean())
    budget = settings.max_iter
    if budget < 0:
        budget = max(10**6, MARGIN_EFFORT * first.n_steps)
    solution = first
    while solution.stop is Stop.CONVERGED and solution.gap > max(
        NO_MARGIN * scale, GAP_PER_MARGIN * _signed_margin(solution)
    ):
        steps = solution.n_steps
        tighter = replace(settings, tol=solution.gap / 30, max_iter=max(0, budget - steps))
        resumed = replace(problem, start=solution.beta, tol_scale=1.0)
        solution = Decomposition(gram, resumed, tighter).solve()
        solution = replace(solution, n_steps=steps + solution.n_steps)
    if solution.gap <= first.gap and _signed_margin(solution) > max(
        solution.gap, NO_MARGIN * scale
    ):
        return replace(solution, stop=Stop.CONVERGED)
    if abs(_signed_margin(first)) <= NO_MARGIN * max(scale, 1.0):
        raise ValueError(
            "No margin exists at this nu: the kernel cannot tell the classes apart, so the dual "
            "coefficients would not be finite. Raise nu, or use SVC."
        )
    return replace(first, stop=Stop.NO_MARGIN)
