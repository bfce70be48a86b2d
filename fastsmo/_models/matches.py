"""The rows that each of a classifier's binary problems gets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._models.multiclass import class_pairs

NEVER = -1e30  # the one-vs-rest value of a class that had no weight


class Sides(NamedTuple):
    """The rows of some problems, end to end."""

    samples: NDArray
    positive: NDArray
    starts: NDArray


class Matches:
    """Each class against each other, or against the rest. Rows without weight take no part."""

    def __init__(self, labels: NDArray, weights: NDArray, n_classes: int, *, paired: bool) -> None:
        self._labels, self._weighted, self._paired = labels, weights.nonzero()[0], paired
        self.counts = np.bincount(labels[self._weighted], minlength=n_classes)
        if paired:  # scikit-learn's sign for two classes is the opposite of that for more
            self._plus, self._minus = class_pairs(n_classes)[:: -1 if n_classes == 2 else 1]
            n_plus, n_minus = self.counts[self._plus], self.counts[self._minus]
            by_label = self._weighted[labels[self._weighted].argsort(kind="stable")]
            ends = self.counts.cumsum().tolist()
            self._members = [by_label[a:b] for a, b in zip([0, *ends], ends, strict=False)]
        else:
            self._plus, n_plus = np.arange(n_classes), self.counts
            n_minus = len(self._weighted) - n_plus
        # Where one side is empty, there is no problem to solve, and only a constant answer.
        self.sizes = np.where(n_plus * n_minus, n_plus + n_minus, 0)
        self.walkovers = np.where(n_plus, 1.0, -1.0 if paired else NEVER)

    def sides(self, span: slice) -> Sides:
        plus, sizes = self._plus[span], self.sizes[span]
        if self._paired:
            pairs = zip(plus.tolist(), self._minus[span].tolist(), strict=True)
            samples = np.concatenate([self._members[label] for pair in pairs for label in pair])
        else:
            samples = np.tile(self._weighted, len(plus))
        starts = np.concatenate([[0], sizes.cumsum()])
        return Sides(samples, self._labels[samples] == plus.repeat(sizes), starts)
