"""Decoders for the structured solver: of linear chains, and of any structure of the user's."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.structured import viterbi, write_differences
from fastsmo._compiled.tiles import DOUBLES
from fastsmo._matrix import Matrix, padded, read_only, rows_of
from fastsmo._operators.linear import linear_scores
from fastsmo._planner import FULL_SECONDS, LONGEST_TASK_SECONDS
from fastsmo._solvers.structured import N_BATCHES, Decoded


class Chains(NamedTuple):
    """Some sequences, end to end."""

    X: Matrix
    starts: NDArray  # of each, and their end
    examples: NDArray
    span: slice  # their positions among those of all the sequences

    def decode(self, emissions: NDArray, pairs: NDArray, truth: NDArray | None = None) -> NDArray:
        """The best labels. Given the `truth`, a wrong one scores 1 more."""
        n_labels = len(pairs)
        scores = np.ascontiguousarray(linear_scores(self.X, emissions))
        if not np.isfinite(scores.sum()):
            raise ValueError("The scores of these sequences overflow. Scale their features down.")
        if truth is not None:
            scores[np.arange(len(truth)), truth] -= 1
        transitions = np.zeros((n_labels + 1, padded(n_labels, DOUBLES)))
        labels = np.empty(len(scores), np.intp)
        transitions[:-1, :n_labels] = pairs
        viterbi(scores, transitions, self.starts, labels)
        return labels


def split_chains(X: Matrix, starts: NDArray, n_labels: int, fewest: int = 1) -> list[Chains]:
    """Runs of whole sequences, each about one task. They do not depend on the threads."""
    n_products = X.size / (1 if sp.issparse(X) else 8) + X.shape[0] * n_labels / 2
    n_runs = max(fewest, int(n_labels * n_products * FULL_SECONDS / LONGEST_TASK_SECONDS * 4))
    marks = np.linspace(0, X.shape[0], 1 + n_runs)[1:-1]
    ends = np.unique([0, *starts.searchsorted(marks), len(starts) - 1]).tolist()
    return [
        Chains(X[span], starts[first : end + 1] - span.start, np.arange(first, end), span)
        for first, end in pairwise(ends)
        for span in [slice(starts[first], starts[end])]
    ]


class ChainDecoder:
    """Viterbi under the Hamming loss.

    A transition is the sum of three weights: the pair's own, and one for each of its two labels.
    A rare pair so borrows from how common its labels are.
    """

    def __init__(self, X: Matrix, starts: NDArray, labels: NDArray) -> None:
        self.labels, self.shape = labels, (X.shape[1], int(labels.max()) + 1)
        self.width = (sum(self.shape) + 2) * self.shape[1]
        self.runs = split_chains(X, starts, self.shape[1], N_BATCHES)
        self.sizes = np.count_nonzero(X, axis=1) if isinstance(X, np.ndarray) else np.diff(X.indptr)

    def split(self, weights: NDArray) -> tuple[NDArray, NDArray]:
        """The weights of (features, labels), and the transitions."""
        emissions, pairs, ends = np.split(weights.reshape(-1, self.shape[1]), [self.shape[0], -2])
        return emissions, pairs + ends[0][:, None] + ends[1]

    def decode(self, run: Chains, weights: NDArray) -> Decoded:
        found = run.decode(*self.split(weights), truth := self.labels[run.span])
        is_wrong, ends = found != truth, np.zeros(len(run.starts), np.int64)
        room = 2 * int((self.sizes[run.span][is_wrong] + 4).sum())
        values, features = np.empty(room), np.empty(room, np.int32)
        write_differences(
            rows_of(run.X), self.shape, run.starts, truth, found, values, features, ends[1:]
        )
        parts = (
            values[: ends[-1]],
            features[: ends[-1]],
            ends.astype(np.int32 if room < 2**31 else np.int64),
        )
        losses = np.diff(np.append(0.0, is_wrong.cumsum())[run.starts])
        return Decoded(run.examples, sp.csr_array(parts, (len(losses), self.width)), losses)


class StructureDecoder:
    """Asks the user's object, and checks what it says."""

    def __init__(self, structure: Any, X: Sequence, y: Sequence) -> None:
        self.structure, self.X, self.y, self.width = structure, X, y, 0
        self.runs: list[tuple[range, sp.csr_array]] = []  # examples, and their truths' features
        for first in range(min(N_BATCHES, len(X))):
            examples, truths = range(first, len(X), N_BATCHES), y[first::N_BATCHES]
            self.runs.append((examples, self._features(examples, truths)))
            if (losses := self._losses(examples, truths)).any():
                raise ValueError(f"loss(y, y) must be 0, but is {losses.max():g}.")

    def decode(self, run: tuple[range, sp.csr_array], weights: NDArray) -> Decoded:
        (examples, truth), weights = run, read_only(weights)
        found = [self.structure.decode(self.X[at], weights, self.y[at]) for at in examples]
        differences = truth - self._features(examples, found)
        return Decoded(np.array(examples), differences, self._losses(examples, found))

    def _features(self, examples: range, answers: Sequence) -> sp.csr_array:
        indices, values = [], []
        for at, answer in zip(examples, answers, strict=True):
            own = self.structure.features(self.X[at], answer)
            own = sp.coo_array(own).reshape(-1) if sp.issparse(own) else np.ravel(own)
            indices.append(own.nonzero()[0] if isinstance(own, np.ndarray) else own.coords[0])
            values.append(own.data if sp.issparse(own) else own[indices[-1]])
            self.width = self.width or own.shape[0]
            if not 0 < own.shape[0] == self.width:
                raise ValueError(
                    f"features gave {own.shape[0]} values for example {at}, and {self.width} "
                    "before. Their number must not change, nor be 0."
                )
            if not np.isfinite(values[-1]).all():
                raise ValueError(f"features gave NaN or infinity for example {at}.")
        starts = np.cumsum([0, *map(len, values)])
        parts = np.concatenate(values, dtype=float), np.concatenate(indices), starts
        return sp.csr_array(parts, (len(values), self.width))

    def _losses(self, examples: range, answers: Sequence) -> NDArray:
        pairs = zip(examples, answers, strict=True)
        losses = np.array([self.structure.loss(self.y[at], own) for at, own in pairs], float)
        if len(bad := losses[~((losses >= 0) & np.isfinite(losses))]):
            raise ValueError(f"loss must be finite and 0 or more, but gave {bad[0]}.")
        return losses
