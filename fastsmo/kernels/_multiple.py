"""Kernels for several tasks, and for several views of the data."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastsmo._matrix import Matrix
from fastsmo._operators.blocks import Matches
from fastsmo._operators.computed import Evaluator
from fastsmo.kernels._base import Composite, Kernel
from fastsmo.kernels._tiled import positions


@dataclass(eq=False, repr=False)
class Tasks(Kernel):
    """1 for two rows of the same task, and `shared` for any others. Multiply another kernel by it.

    Related tasks then learn from each other, and a new task gets the shared part. See Evgeniou and
    Pontil, "Regularized multi-task learning" (2004).

    Parameters
    ----------
    column : int or str, default=0
        The column of X that numbers the tasks.
    shared : float, default=0.5
        From 0, for a model of each task on its own, to 1, for one model of them all.
    """

    column: Any = 0
    shared: float = 0.5
    is_psd = True

    def fitted(self, X: Any, names: NDArray | None = None, earlier: Any = None) -> Self:
        kernel = super().fitted(X, names, earlier)
        (kernel.column,) = positions([self.column], X.shape[1], names)  # type: ignore[misc]
        return kernel

    def evaluator(self, X: Matrix) -> Evaluator:
        return Matches(self.column, self.shared)

    def on_arrays(self, rows: Any, vectors: Any) -> Any:
        is_same = rows.take([self.column], axis=1) == vectors[:, self.column]
        return is_same * (1.0 - self.shared) + float(self.shared)


@dataclass(eq=False, repr=False)
class Learned(Composite):
    """A sum of kernels whose weights are learned with the model, as ``model.kernel_.weights``.

    See Kloft, Brefeld, Sonnenburg and Zien, "lp-norm multiple kernel learning" (2011).

    Parameters
    ----------
    kernels : list of Kernel
        The terms, which should be of like size. A search sets them as ``kernel__k1__gamma``.
    p : float, default=2
        The weights have a p-norm of 1. With p=1, those of the terms that add nothing become zero.
    weights : array-like, default=None
        Where learning starts. None is equal weights.
    """

    kernels: list[Kernel]
    p: float = 2
    weights: Any = None
    is_learned = True

    @property
    def parts(self) -> list[Kernel]:
        return list(self.kernels)

    def with_parts(self, parts: list[Kernel]) -> Self:
        if not parts:
            raise ValueError("Learned needs at least one kernel.")
        if self.weights is None:
            return replace(
                self, kernels=parts, weights=np.full(len(parts), len(parts) ** (-1 / self.p))
            )
        weights = np.array(self.weights, float)
        if weights.shape != (len(parts),) or not (
            weights.min() >= 0 and 0 < weights.max() < np.inf
        ):
            raise ValueError(f"Learned needs a weight of 0 or more for each kernel, not {weights}.")
        return replace(self, kernels=parts, weights=weights)

    def terms(self) -> list[tuple[float, Kernel | None]]:
        pairs = zip(self.weights.tolist(), self.kernels, strict=True)
        return [
            (weight * w, own) for weight, kernel in pairs if weight for w, own in kernel.terms()
        ]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        for at, kernel in enumerate(self.kernels if deep else (), 1):
            own = kernel.get_params() if isinstance(kernel, Kernel) else {}
            params |= {f"k{at}": kernel} | {f"k{at}__{name}": value for name, value in own.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        kernels = enumerate(params.pop("kernels", self.kernels), 1)
        self.kernels = [params.pop(f"k{at}", kernel) for at, kernel in kernels]
        return super().set_params(**params)
