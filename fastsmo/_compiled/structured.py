"""The inner loops of the structured SVM: steps among cached answers, and linear chains."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined
from fastsmo._compiled.linear import add_row, dot_row
from fastsmo._compiled.samples import Rows, row_of
from fastsmo._compiled.simd import load, maximum, splat, store, width


@compiled
def copy_rows(rows: Rows, values: NDArray, features: NDArray) -> None:
    """Lays them end to end."""
    at = 0
    for row in range(len(rows.starts)):
        (own, sizes), to_values, to_features = row_of(rows, row), values[at:], features[at:]
        for entry in range(len(sizes)):
            to_values[entry], to_features[entry] = sizes[entry], own[entry]
        at += len(sizes)


@compiled
def take_pairwise_steps(
    answers: Rows,
    losses: NDArray,
    starts: NDArray,
    order: NDArray,
    alpha: NDArray,
    weights: NDArray,
    zeros: NDArray,
    gaps: NDArray,
    moves: bool,
) -> None:
    """For each example of `order`, moves α from its least violated answer to its most violated.

    An answer's row is ψ = φ(x, truth) - φ(x, answer), and `weights` is Σ α ψ. Each example's `gaps`
    gets its share of the duality gap among these answers, before the step. Without `moves`, that is
    all.
    """
    for example in order:
        best = worst = starts[example]
        highest, lowest, total, held = -np.inf, np.inf, 0.0, 0.0
        for answer in range(starts[example], starts[example + 1]):
            violation = losses[answer] - dot_row(answers, answer, 0.0, weights)
            total, held = total + alpha[answer], held + alpha[answer] * violation
            if violation > highest:
                best, highest = answer, violation
            if violation < lowest and alpha[answer] > 0:
                worst, lowest = answer, violation
        gaps[example] = total * highest - held
        if not (moves and highest > lowest):
            continue
        add_row(answers, best, 0.0, 1.0, zeros)
        add_row(answers, worst, 0.0, -1.0, zeros)
        curvature = dot_row(answers, best, 0.0, zeros) - dot_row(answers, worst, 0.0, zeros)
        step = min((highest - lowest) / max(curvature, 1e-300), alpha[worst])
        alpha[best], alpha[worst] = alpha[best] + step, alpha[worst] - step
        for answer in best, worst:
            for feature in row_of(answers, answer)[0]:
                weights[feature] += step * zeros[feature]
                zeros[feature] = 0.0


@compiled
def viterbi(scores: NDArray, transitions: NDArray, starts: NDArray, labels: NDArray) -> None:
    """Writes each sequence's best `labels`. `scores` is (positions, labels), and is overwritten.

    `transitions` has a row for each label, and one more as scratch, all padded to whole vectors.
    """
    n_labels, stride = scores.shape[1], transitions.shape[1]
    for sequence in range(len(starts) - 1):
        first, end = starts[sequence], starts[sequence + 1]
        for position in range(first + 1, end):
            for lane in range(0, stride, width(transitions)):
                best = splat(transitions, -np.inf)
                for before in range(n_labels):
                    step = load(transitions, before * stride + lane)
                    best = maximum(step + scores[position - 1, before], best)
                store(transitions, n_labels * stride + lane, best)
            for label in range(n_labels):
                scores[position, label] += transitions[n_labels, label]
        for position in range(end - 1, first - 1, -1):
            labels[position], highest = 0, -np.inf
            for label in range(n_labels):
                score = scores[position, label]
                if position + 1 < end:
                    score += transitions[label, labels[position + 1]]
                if score > highest:
                    labels[position], highest = label, score


@inlined
def _write_pair(
    values: NDArray, features: NDArray, at: int, value: float, plus: int, minus: int
) -> int:
    values[at], values[at + 1], features[at], features[at + 1] = value, -value, plus, minus
    return at + 2


@compiled
def write_differences(
    rows: Rows,
    shape: tuple[int, int],
    starts: NDArray,
    truth: NDArray,
    found: NDArray,
    values: NDArray,
    features: NDArray,
    ends: NDArray,
) -> None:
    """Each sequence's ψ as a CSR row, in which features may repeat.

    The weights are a flat matrix with a column for each label. Its rows are the features, then the
    labels that come before, then one for any pair that a label starts, and one for any it ends.
    """
    (n_features, n_labels), at = shape, 0
    for sequence in range(len(ends)):
        for position in range(starts[sequence], starts[sequence + 1]):
            plus, minus = truth[position], found[position]
            own, sizes = row_of(rows, position)
            for entry in range(len(sizes) if plus != minus else 0):
                if sizes[entry]:
                    line = int(own[entry]) * n_labels
                    at = _write_pair(values, features, at, sizes[entry], line + plus, line + minus)
            if position == starts[sequence]:
                continue
            before, instead, line = truth[position - 1], found[position - 1], n_features * n_labels
            if plus != minus or before != instead:
                pairs = line + before * n_labels + plus, line + instead * n_labels + minus
                at = _write_pair(values, features, at, 1.0, pairs[0], pairs[1])
            line += n_labels * n_labels
            if before != instead:
                at = _write_pair(values, features, at, 1.0, line + before, line + instead)
            if plus != minus:
                line += n_labels
                at = _write_pair(values, features, at, 1.0, line + plus, line + minus)
        ends[sequence] = at
