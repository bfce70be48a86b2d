"""The structured SVM: minimise ½ |w|² + Σ cost × the most, over all answers, of (loss - w·ψ).

Here ψ = φ(x, truth) - φ(x, answer). The dual has a simplex for each example. A decoder finds each
example's most violated answer, which also gives the duality gap, and pairwise steps then move among
the answers found so far. See Osokin, Alayrac, Lukasewitz, Dokania and Lacoste-Julien, "Minding the
gaps for block Frank-Wolfe optimization of structured SVMs" (2016).
"""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.samples import Rows
from fastsmo._compiled.structured import copy_rows, take_pairwise_steps
from fastsmo._matrix import count_values, cut, read_only, rows_of, take_rows
from fastsmo._operators.design import RowDesign
from fastsmo._planner import LONGEST_CALL_SECONDS, SPARSE_SECONDS
from fastsmo._solvers.linear.loss import Stopping
from fastsmo._solvers.linear.systems import too_large
from fastsmo._threads import Workers

INNER_SHARE = 0.3  # of the last duality gap, to which the cached answers are solved
SETTLED_SHARE = 0.5  # of an example's even share of that; one with less sits the next passes out
N_BATCHES = 8  # more decode at fresher weights, but each batch sorts all the answers again
BATCH_PASSES = 2  # over a batch's answers; few, as the next batch moves the weights anyway
MOST_PASSES = 50  # over the cached answers, between two calls of the decoder
WORSE = 1e-6  # of its terms; an answer this far below the truth is no rounding
NEARLY = 1.5  # times `tol`; from this estimate of the gap on, the gap itself is worked out


class Decoded(NamedTuple):
    """The most violated answer of each of some examples."""

    examples: NDArray
    differences: sp.csr_array  # ψ
    losses: NDArray


class Decoder(Protocol):
    width: int
    runs: list  # of examples

    def decode(self, run: Any, weights: NDArray) -> Decoded: ...


class Answers(NamedTuple):
    """Sorted by example. Each example has its truth among them, as an empty row."""

    pool: Rows  # their ψ. New ones go after the last, in arrays that have room to spare.
    losses: NDArray
    owners: NDArray
    alpha: NDArray
    is_truth: NDArray

    @classmethod
    def of_truth(cls, costs: NDArray) -> "Answers":
        size, nowhere = len(costs), np.zeros(len(costs), np.int64)
        pool = Rows(np.zeros(0), np.zeros(0, np.uint32), nowhere, nowhere, False)
        return cls(pool, np.zeros(size), np.arange(size), costs.copy(), np.ones(size, bool))

    @property
    def rows(self) -> Rows:
        return Rows(read_only(self.pool.values), read_only(self.pool.features), *self.pool[2:])

    def with_costs(self, costs: NDArray) -> "Answers":
        """A copy, with the same shares of each example's new cost."""
        totals = np.bincount(self.owners, self.alpha)[self.owners]
        shares = np.divide(self.alpha, totals, out=1.0 * self.is_truth, where=totals > 0)
        return self._replace(pool=copy.deepcopy(self.pool), alpha=shares * costs[self.owners])

    def with_more(self, decoded: list[Decoded]) -> "Answers":
        """Adds these answers, and drops those that are not in use."""
        kept = np.flatnonzero((self.alpha > 0) | self.is_truth)
        owners, matrices, losses = zip(*decoded, strict=True)
        parts, wanted = [*map(rows_of, matrices)], np.concatenate(owners)
        pool, end = self.pool, int(self.pool.ends.max())
        n_new, placed = sum(map(count_values, parts)), [(pool.starts[kept], pool.ends[kept])]
        if end + n_new > len(pool.values):
            parts, placed, end = [take_rows(self.rows, kept), *parts], [], 0
            room = 2 * (count_values(parts[0]) + n_new)
            pool = pool._replace(values=np.empty(room), features=np.empty(room, np.uint32))
        for part in parts:
            bounds = end + np.append(0, np.cumsum(part.ends - part.starts))
            copy_rows(part, pool.values[end:], pool.features[end:])
            placed, end = [*placed, (bounds[:-1], bounds[1:])], bounds[-1]
        starts, ends = map(np.concatenate, zip(*placed, strict=True))
        order, size = np.append(self.owners[kept], wanted).argsort(kind="stable"), len(wanted)
        pairs = zip(
            self[1:],
            (np.concatenate(losses), wanted, np.zeros(size), np.zeros(size, bool)),
            strict=True,
        )
        pool = pool._replace(starts=starts[order], ends=ends[order])
        return Answers(pool, *(np.append(old[kept], new)[order] for old, new in pairs))  # type: ignore[index]


class Outcome(NamedTuple):
    weights: NDArray
    objective: float
    gap: float  # as a share of the objective
    n_iter: int
    answers: Answers


class StructuredSolver:
    """Decodes in batches, each at the weights that the last one left."""

    def __init__(self, decoder: Decoder, answers: Answers, workers: Workers) -> None:
        self.decoder, self.answers, self.workers = decoder, answers, workers
        self.costs = np.bincount(answers.owners, answers.alpha)
        self.random = np.random.default_rng(0)
        self.weights = RowDesign(answers.rows, decoder.width, 0.0, workers).combine(answers.alpha)
        self.gaps = np.zeros(len(self.costs))  # each example's, when it was last decoded
        self._zeros = np.zeros(len(self.weights))

    @property
    def w(self) -> NDArray:
        """The weights, less that of a constant feature, which is zero here."""
        return self.weights[:-1]

    def add_answers(self, guess: NDArray) -> None:
        """Those that a guess at the weights gives."""
        self.answers = self.answers.with_more(self._decode(self.decoder.runs, guess))

    def solve(self, goal: Stopping, on_pass: Callable[[float], None]) -> Outcome:
        runs, share = self.decoder.runs, 0.0
        n_iter = 0
        while True:
            # The gaps add up to a proof only if they all come from the same weights.
            is_proof = share <= NEARLY * goal.tol or n_iter == goal.max_iter
            n_batches = 1 if is_proof else min(N_BATCHES, len(runs))
            for batch in self.random.permutation(n_batches):
                examples = self._find_gaps(runs[batch::n_batches], is_proof)
                gap = self.gaps.sum()
                dual = self.answers.alpha @ self.answers.losses - self.w @ self.w / 2
                share = gap / (dual + gap or 1.0)
                if is_proof and (share <= goal.tol or n_iter == goal.max_iter):
                    return Outcome(self.w, float(dual + gap), float(share), n_iter, self.answers)
                self._improve(examples, INNER_SHARE * self.gaps[examples].sum(), BATCH_PASSES)
            self._improve(np.arange(len(self.costs)), INNER_SHARE * self.gaps.sum(), MOST_PASSES)
            on_pass(share)
            n_iter += 1

    def _decode(self, runs: list, weights: NDArray) -> list[Decoded]:
        return self.workers.map(lambda run: self.decoder.decode(run, weights), runs)

    def _find_gaps(self, runs: list, is_proof: bool) -> NDArray:
        """Adds these runs' answers. Returns their examples."""
        decoded = self._decode(runs, self.w)
        examples = np.concatenate([own.examples for own in decoded])
        for own in decoded:
            _check(own, self.w)
        self.answers = self.answers.with_more(decoded)
        self._take_steps(self.random.permutation(examples), self.gaps, moves=not is_proof)
        if not np.isfinite(self.gaps.sum()):
            raise too_large()
        return examples

    def _improve(self, examples: NDArray, aim: float, most_passes: int) -> None:
        """Passes over these examples, until the gap among their answers is `aim`."""
        gaps = np.zeros(len(self.costs))
        gaps[examples] = np.inf
        for _ in range(most_passes):
            unsettled = np.flatnonzero(gaps > SETTLED_SHARE * aim / len(examples))
            self._take_steps(self.random.permutation(unsettled), gaps, moves=True)
            if gaps.sum() <= aim:
                break

    def _take_steps(self, order: NDArray, gaps: NDArray, *, moves: bool) -> None:
        answers, rows = self.answers, self.answers.rows
        starts = np.append(0, np.bincount(answers.owners).cumsum())
        n_calls = 1 + int(count_values(rows) * 3 * SPARSE_SECONDS / LONGEST_CALL_SECONDS)
        state = answers.alpha, self.weights, self._zeros, gaps

        def task(span: slice) -> None:
            take_pairwise_steps(rows, answers.losses, starts, order[span], *state, moves)

        spans = cut(len(order), n_calls if moves else n_calls * self.workers.n_threads)
        self.workers.map(task, spans, in_turn=moves)


def _check(decoded: Decoded, weights: NDArray) -> None:
    examples, rows, losses = decoded
    with np.errstate(over="ignore", invalid="ignore"):
        violations = losses - rows @ weights
        if not np.isfinite(rows.data @ rows.data):  # a step's curvature would overflow
            raise too_large()
    for at in np.flatnonzero(violations < -WORSE * (1 + losses)):
        if violations[at] < -WORSE * np.abs(rows[[at]].data).sum() * np.abs(weights).max():
            raise ValueError(
                f"For example {examples[at]}, decode(x, w, y) gave a worse answer than y itself. "
                "It must maximise loss(y, other) + w @ features(x, other)."
            )
