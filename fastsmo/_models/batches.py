"""Long inputs taken a bounded batch at a time."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastsmo._solvers.expansion import FEW_ROWS
from fastsmo._solvers.matrix import Matrix
from fastsmo._solvers.tiling import PADDING

BATCH_VALUES = 2**21  # decision values that prediction holds at a time


def in_batches(X: Matrix, width: int, answer: Callable[[Matrix], NDArray]) -> NDArray:
    """The answers for all rows, where each row takes `width` values of memory on the way."""
    step = BATCH_VALUES // (width + 8)
    if step < PADDING:  # a tile would pad these rows, unless they are very few
        step = max(1, min(step, FEW_ROWS))
    if X.shape[0] <= step:
        return answer(X)
    first = answer(X[:step])
    answers = np.empty((X.shape[0], *first.shape[1:]), first.dtype)
    answers[:step] = first
    for start in range(step, X.shape[0], step):
        answers[start : start + step] = answer(X[start : start + step])
    return answers
