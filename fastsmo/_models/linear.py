"""The problems of a linear model, solved side by side."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastsmo._models.progress import Progress
from fastsmo._solvers.linear.blas import serial_blas
from fastsmo._solvers.linear.design import Design
from fastsmo._solvers.linear.loss import Loss, RowLoss, make_terms
from fastsmo._solvers.linear.methods import Outcome
from fastsmo._solvers.workers import Workers

NEGLIGIBLE_COST = 1e-100  # stands in for zero, which the losses would divide by


def one_vs_rest(
    design: Design, labels: NDArray, costs: NDArray, class_weights: NDArray, *, squared: bool
) -> list[Callable[[], Loss]]:
    """A loss for each class, or one for two classes, each made when its turn comes.

    As in LIBLINEAR, with over two classes a class's weight counts only in its own problem.
    """

    def against_rest(label: int) -> Loss:
        own = labels == label
        weights = class_weights[labels] if len(class_weights) == 2 else 1.0
        weighted = costs * np.where(own, class_weights[label], weights)
        weighted = np.maximum(weighted, NEGLIGIBLE_COST)
        terms = make_terms(np.where(own, 1.0, -1.0), weighted, squared=squared)
        return RowLoss(design, terms, weighted)

    positives = [1] if len(class_weights) == 2 else range(len(class_weights))
    return [partial(against_rest, label) for label in positives]


def train_linear(
    losses: Sequence[Callable[[], Loss]],
    method: Callable[[Loss], Outcome],
    workers: Workers,
    progress: Progress,
) -> list[Outcome]:
    def run(make_loss: Callable[[], Loss]) -> Outcome:
        outcome = method(make_loss())
        progress.finish()
        return outcome

    with serial_blas():
        return workers.map(run, losses)
