"""What is left after a first solve: slow small problems, ν-margins, and hard margins."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastsmo._operators.base import Operator
from fastsmo._solvers.decomposition import RUNAWAY, Decomposition, Settings
from fastsmo._solvers.formulations import BOUNDARY_SHARE
from fastsmo._solvers.problem import Problem, Solution, Stack, Stop

# A ν-classifier is divided by its margin, and so is its gap. It is solved on until the gap is this
# share of the margin.
GAP_PER_MARGIN = 0.1
NO_MARGIN = 1e-12  # relative to the kernel's values, a smaller one is rounding
MOST_OVERLAP = 1e3  # times the largest coefficient
FAR_FROM_OPTIMAL = 1e-3  # a gap that no merely tight `tol` explains
MARGIN_EFFORT = 10  # times the steps that `tol` itself took
FEWEST_MARGIN_STEPS = 10**6


def _signed_margin(biases: NDArray) -> float:
    return float(biases[1] - biases[0]) / 2


def finish(
    operator: Operator, problem: Problem, settings: Settings, solution: Solution
) -> Solution:
    """What a solver has left undone, or a `ValueError` if the problem has no optimum."""
    if solution.stop is Stop.MAX_ITER and solution.n_steps != settings.max_iter:
        if np.abs(solution.beta).max() < RUNAWAY:
            solution = Decomposition.resuming(operator, problem, settings, solution).solve()
        else:
            solution = Decomposition(operator, problem, settings).solve()
    if problem.has_margin:
        solution = _find_margin(operator, problem, settings, solution)
    elif problem.n_groups == 2:
        solution = _close_tube(operator, problem, settings, solution)
    if problem.has_boundary:
        solution = _lower_offset(problem, settings, solution)
    if solution.stop is Stop.ROUNDING and problem.is_unbounded and solution.gap > FAR_FROM_OPTIMAL:
        raise ValueError(
            "C=inf asks for a hard margin, but the data are not separable with this kernel. "
            "Use a finite C."
        )
    return solution


def _close_tube(
    operator: Operator, problem: Problem, settings: Settings, first: Solution
) -> Solution:
    """A ν-regressor whose tube has no width parks the rest of its total on both sides of some rows.

    Where that drowns the coefficients' digits, it is finished as the ε-regressor that it then is.
    """
    coefficients, zeros = problem.per_sample(first.beta), np.zeros(len(first.beta))
    is_drowned = np.abs(first.beta).max() > MOST_OVERLAP * np.abs(coefficients).max()
    if not is_drowned or first.stop not in (Stop.CONVERGED, Stop.ROUNDING):
        return first
    plain = replace(problem, group=zeros.astype(np.int8), n_groups=1, start=zeros, known=None)
    plain = Stack.of(plain).starting_near(problem.variables_of(coefficients)).whole
    solution = Decomposition.resuming(
        operator, plain, settings, first._replace(beta=plain.start)
    ).solve()
    if np.abs(problem.per_sample(solution.beta)).sum() > np.abs(problem.start).sum():
        return first
    return solution._replace(biases=solution.biases.repeat(2))


def _lower_offset(problem: Problem, settings: Settings, solution: Solution) -> Solution:
    """Puts the boundary's rows inside it, by more than `predict` can round."""
    rounding = settings.tol * problem.tol_scale / BOUNDARY_SHARE / 4
    highest = max(-solution.biases[0], solution.output[solution.beta > 0].max())
    offset = highest - solution.gap - rounding  # the low end of what the KKT conditions allow
    gap, history = solution.gap + rounding, solution.history.copy()
    history[-1, 1] = gap
    return solution._replace(biases=np.array([-offset]), gap=gap, history=history)


def _find_margin(
    operator: Operator, problem: Problem, settings: Settings, first: Solution
) -> Solution:
    scale = float(np.sort(operator.row_error[problem.samples])[len(problem.samples) // 2]) ** 2
    scale = scale or float(np.square(operator.row_error[problem.samples]).mean())
    solution, best, least = first, first, NO_MARGIN * scale
    margin = first_margin = _signed_margin(first.biases)
    if GAP_PER_MARGIN * margin > max(first.gap, least) or first.stop is not Stop.CONVERGED:
        return first
    budget = settings.max_iter
    if budget < 0:
        budget = max(FEWEST_MARGIN_STEPS, MARGIN_EFFORT * first.n_steps)
    while solution.stop is Stop.CONVERGED and solution.gap > max(least, GAP_PER_MARGIN * margin):
        tighter = replace(settings, tol=solution.gap / 30 / problem.tol_scale, max_iter=budget)
        solution = Decomposition.resuming(operator, problem, tighter, solution).solve()
        margin = _signed_margin(solution.biases)
        if solution.gap < best.gap and abs(margin) > least:
            best = solution
    if solution.gap <= first.gap and margin > max(solution.gap, least):
        return solution._replace(stop=Stop.CONVERGED)
    if abs(first_margin) <= least:
        raise ValueError(
            "No margin exists at this nu: the kernel cannot tell the classes apart, so the dual "
            "coefficients would not be finite. Raise nu, or use SVC."
        )
    return best._replace(stop=Stop.NO_MARGIN)
