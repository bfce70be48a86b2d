"""The outer loop: choose a block of the worst variables, solve it, and update all outputs.

It follows Joachims, "Making large-scale SVM learning practical" (1999), with large blocks, so that
kernel values are computed in tiles and only for the variables that moved.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.block_rows import BlockRows
from fastsmo._compiled.selection import BOTTOM, TOP, Variables, find_biases, find_extremes
from fastsmo._compiled.stored import add_rows
from fastsmo._matrix import read_only
from fastsmo._operators.base import Operator
from fastsmo._solvers.block import solve_block
from fastsmo._solvers.problem import Problem, Solution, Stop, middles
from fastsmo._solvers.verification import Verifier
from fastsmo._solvers.working_set import PART_SIZE, Shrinker, WorkingSetSelector
from fastsmo._threads import Workers

AIM = 0.9  # the share of `tol` to aim at, which leaves room for rounding
BLOCK_AIM = 0.98  # the same within a block, so that a violation seen outside is seen inside
RUNAWAY = 1e100  # a β this large has overflowed in all but name
MOST_CORRECTIONS = 6  # after this many, float32 is too coarse for the problem
MOST_NOISE = 0.01  # and so it is where its rounding is this share of the outputs
MOST_ATTEMPTS = 3  # in float64, to make room for rounding within `tol`
MOST_DRIFT = 0.01  # of `tol`; outputs whose updates may have rounded by more are computed afresh
RUNAWAY_NOISE = 1e-4  # without bounds, β is on its way to infinity once it rounds this much
# With no `max_iter`, a fit still ends: after this many steps for each sample, or in all.
STEPS_PER_SAMPLE, FEWEST_STEPS = 5000, 10**7


@dataclass(frozen=True)
class Settings:
    tol: float = 1e-3
    max_iter: int = -1
    shrinking: bool = True
    cache_bytes: float = 2**28
    verified: bool = True  # if not, the gap is taken as float32 gives it
    keeps_states: bool = False  # for another fit on the same rows to start from
    on_round: Callable[[float], None] | None = None  # is told the gap
    workers: Workers = field(default_factory=Workers)


class Decomposition:
    """Solves one problem."""

    def __init__(self, operator: Operator, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings, self.tol = problem, settings, settings.tol * problem.tol_scale
        self.workers, n_samples = settings.workers, len(problem.samples)
        beta, output = problem.start.copy(), np.zeros(n_samples)
        self.variables = Variables(
            problem.target, problem.lower, problem.upper, problem.group, beta, output
        )
        self.extremes = np.empty((problem.n_groups, 2))
        self.n_steps = 0
        self.history: list[tuple[int, float]] = []
        self.max_steps = settings.max_iter
        if settings.max_iter < 0:
            self.max_steps = max(FEWEST_STEPS, STEPS_PER_SAMPLE * n_samples)
        self._use(operator, problem.known)
        if (cold := problem.cold_start) is not None:  # a guess can be far worse than none
            with np.errstate(over="ignore", invalid="ignore"):
                loss = problem.per_sample(beta) @ output / 2 - problem.target @ (beta - cold)
            if not loss <= 0:
                beta[:], self.problem = cold, replace(problem, start=cold)
                self._use(self.operator, None)

    @classmethod
    def resuming(
        cls, operator: Operator, problem: Problem, settings: Settings, solution: Solution
    ) -> "Decomposition":
        solver = cls(operator, replace(problem, start=solution.beta, known=None), settings)
        solver.n_steps, solver.history = solution.n_steps, solution.history[:-1].tolist()
        return solver

    def solve(self) -> Solution:
        if self.operator.dtype != np.float64:
            if (stop := self._descend_and_correct()) is not None:
                return self._solution(stop)
            if not self._noise() < self._scale():  # rounding has led β astray
                self.variables.beta[:] = self.problem.start
            self._use(self.operator.in_double(self.workers), None)
        return self._solution(self._descend_in_double())

    def _use(self, operator: Operator, known: tuple[NDArray, NDArray] | None) -> None:
        """Starts on `operator` from the present β, with all samples active and up to date."""
        problem = self.problem
        self.operator = operator.cached(problem.samples, self.settings.cache_bytes, self.workers)
        self.shrinker = Shrinker(problem, self.variables)
        self.selector = WorkingSetSelector(self.operator, self.shrinker, self.workers)
        self.verifier = Verifier(self.operator, problem, self.variables)
        self._restart_outputs(known)

    def _restart_outputs(self, known: tuple[NDArray, NDArray] | None) -> None:
        problem, output = self.problem, self.variables.output
        coefficients, output[:] = known or (0.0, 0.0)
        self._peak = max(np.abs(self.variables.beta).max(), np.abs(coefficients).max())
        change = problem.per_sample(self.variables.beta) - coefficients
        self._update(movers := change.nonzero()[0], change[movers], np.arange(len(output)))

    def _descend_and_correct(self) -> Stop | None:
        """Solves in float32, checked in float64. None if float32 is too coarse for the problem."""
        for _ in range(MOST_CORRECTIONS):
            stop = self._descend(AIM * self.tol)
            if stop is Stop.ROUNDING or not self._noise() < MOST_NOISE * self._scale():
                break
            gap = self._verified_gap() if self.settings.verified else 0.0
            if gap <= self.tol or stop is not Stop.CONVERGED:
                return stop
        return None

    def _descend_in_double(self) -> Stop:
        """Solves on until the gap and its rounding together are within `tol`, if they can be."""
        goal, verifier = AIM * self.tol, self.verifier
        for _ in range(MOST_ATTEMPTS):
            stop = self._descend(goal)
            n_terms = len(self.history) * len(self.problem.samples)
            with np.errstate(over="ignore"):
                error = verifier.column_error.max() * verifier.row_error.max()
                drift = error * self._peak * n_terms**0.5
            if drift > MOST_DRIFT * self.tol:
                self._restart_outputs(None)
            if (gap := verifier.largest_gap()) <= self.tol or stop is not Stop.CONVERGED:
                return stop
            if (room := self.tol - (gap - max(0.0, self._gap()))) > 0:
                goal = min(goal, room / 2)
        return Stop.ROUNDING

    def _scale(self) -> float:
        """The size of the outputs that matter."""
        return float(np.ptp(self.problem.target) or np.abs(self.variables.output).max())

    def _descend(self, goal: float) -> Stop:
        """Solves blocks until all samples are within `goal`, as far as this precision can tell."""
        stop = Stop.CONVERGED
        while True:
            self.workers.check()
            gap = self._gap()
            # The estimate of noise is a pass over all samples, so large problems space it out.
            is_due = len(self.history) % (1 + len(self.problem.samples) // PART_SIZE) == 0
            if gap > goal and self.n_steps and is_due:
                goal = max(goal, noise := self._noise())
                if self.problem.is_unbounded and noise > RUNAWAY_NOISE * self._scale():
                    return Stop.ROUNDING
            if gap > goal and self.n_steps >= self.max_steps:
                stop = Stop.MAX_ITER if self.settings.max_iter >= 0 else Stop.TOO_SLOW
            if stop is not Stop.CONVERGED or gap <= goal:
                if not self.shrinker.is_shrunk:
                    return stop
                self.shrinker.restore(self.operator, self.workers)
                continue
            self.history.append((self.n_steps, gap))
            if self.settings.on_round:
                self.settings.on_round(gap)
            if self.settings.shrinking and self.n_steps:
                self.shrinker.shrink(self.extremes, self.workers)
            if not self._improve(gap, goal):
                stop = Stop.ROUNDING

    def _improve(self, gap: float, goal: float) -> bool:
        """Solves one block. False if rounding or overflow kept it from moving."""
        problem, beta = self.problem, self.variables.beta
        self.operator.focus(problem.samples[self.shrinker.active], self.workers)
        members, share = self.selector.choose(self.extremes)
        before, tol = beta[members], BLOCK_AIM * max(goal, share * gap)
        biases, most = middles(self.extremes), self.max_steps - self.n_steps
        with self.workers.workspace():
            n_steps, rows = solve_block(
                self.operator, problem, self.variables, members, biases, tol, most, self.workers
            )
            self.n_steps += n_steps
            after = beta[members]
            moved = after != before
            if not ((peak := np.abs(after).max()) < RUNAWAY and moved.any()):
                beta[members] = before
                return False
            own, change = members % len(problem.samples), after[moved] - before[moved]
            stale = (
                self.shrinker.active if rows is None else self._update_own(own, rows, moved, change)
            )
        self._peak = max(self._peak, peak)
        self.selector.learn(members, moved)
        self._update(own[moved], change, stale)
        return True

    def _update_own(
        self, own: NDArray, rows: BlockRows, moved: NDArray, change: NDArray
    ) -> NDArray:
        """Updates a block's outputs from its own rows. Returns the other active samples."""
        sums, is_stale = np.zeros(len(own)), np.ones(len(self.problem.samples), bool)
        add_rows(read_only(rows.matrix), rows.place_of[:-1][moved], change, sums, 0, len(sums))
        self.variables.output[own] += sums  # a sample that is listed twice gets it once
        is_stale[own] = False
        return self.shrinker.active[is_stale[self.shrinker.active]]

    def _update(self, movers: NDArray, change: NDArray, stale: NDArray) -> None:
        """Brings the `stale` outputs up to date, after the samples `movers` changed by `change`."""
        if len(movers) and len(stale):
            samples = self.problem.samples
            self.variables.output[stale] += self.operator.matvec(
                samples[movers], change, samples[stale], self.workers
            )

    def _gap(self) -> float:
        active, parts = self.shrinker.active, self.shrinker.parts()
        found = np.empty((len(parts), *self.extremes.shape))
        self.workers.map(
            lambda at: find_extremes(self.variables, active[parts[at]], found[at]),
            range(len(parts)),
        )
        self.extremes[:, TOP] = found[..., TOP].max(axis=0)
        self.extremes[:, BOTTOM] = found[..., BOTTOM].min(axis=0)
        return max(top - bottom for top, bottom in self.extremes.tolist())

    def _noise(self) -> float:
        return self.verifier.noise(self.selector.free)

    def _verified_gap(self) -> float:
        gap = self._gap()
        while self.verifier.recompute_doubtful(self.extremes, self.tol, self.workers):
            if (gap := self._gap()) > self.tol:
                break
        return gap

    def _solution(self, stop: Stop) -> Solution:
        self._gap()
        gap, beta, output = self.verifier.largest_gap(), self.variables.beta, self.variables.output
        biases = np.empty(len(self.extremes))
        history = np.array([*self.history, (self.n_steps, gap)])
        find_biases(self.variables, self.extremes, biases)
        return Solution(beta, output, biases, gap, self.n_steps, stop, history)
