"""SVC and NuSVC."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmo._estimators.classifier_base import KernelClassifier
from fastsmo._estimators.constraints import (
    NU,
    POSITIVE_OR_INFINITE,
)
from fastsmo._estimators.docstrings import documented
from fastsmo._estimators.streaming import Streaming
from fastsmo._estimators.validation import check_batch_classes, class_weights
from fastsmo._models.matches import Sides
from fastsmo._models.reserve import Kept
from fastsmo._solvers import formulations
from fastsmo._solvers.problem import Problem
from fastsmo._solvers.stack import Stack


@documented
class SVC(Streaming, KernelClassifier):
    """Support vector classification.

    Parameters
    ----------
    {C}
    {kernel}
    {kernel_shape}
    {class_weight}
    {classifier}
    {solver}
    {n_jobs}

    Attributes
    ----------
    {classes}
    {fitted}

    Examples
    --------
    >>> from fastsmo import SVC
    >>> SVC().fit([[0, 0], [0, 1], [3, 3], [3, 4]], [0, 0, 1, 1]).predict([[2, 3]])
    array([1])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelClassifier._parameter_constraints,
        "C": POSITIVE_OR_INFINITE,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 512,
        class_weight: dict | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        multiclass: str = "ovo",
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.multiclass = multiclass
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _problems(self, rows: Sides, weights: NDArray, by_class: NDArray) -> Stack:
        costs = self.C * weights[rows.samples] * by_class[rows.samples]
        whole = formulations.classification(rows.samples, rows.positive, costs)
        return Stack(whole, rows.starts, np.ones(len(rows.starts) - 1))

    def _batch_targets(self, y: Any, classes: ArrayLike | None, n_rows: int) -> NDArray:
        known = self.classes_ if self.__sklearn_is_fitted__() else None
        self.classes_, labels = check_batch_classes(self, y, n_rows, classes, known)
        return labels

    def _rebalance(self, rows: Kept) -> None:
        self.class_weight_ = class_weights(
            self.class_weight, self.classes_, rows.targets, rows.weights * rows.counts
        )


@documented
class NuSVC(KernelClassifier):
    """Support vector classification, set by the share of rows that may violate the margin.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows violate the margin, and at least this share are support
        vectors. In (0, 1].
    {kernel}
    {kernel_shape}
    {class_weight}
    {classifier}
    {solver}
    {n_jobs}

    Attributes
    ----------
    {classes}
    {fitted}

    Examples
    --------
    >>> from fastsmo import NuSVC
    >>> NuSVC().fit([[0, 0], [0, 1], [3, 3], [3, 4]], [0, 0, 1, 1]).predict([[2, 3]])
    array([1])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelClassifier._parameter_constraints,
        "nu": NU,
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 512,
        class_weight: dict | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        multiclass: str = "ovo",
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.multiclass = multiclass
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _problems(self, rows: Sides, weights: NDArray, by_class: NDArray) -> Stack:
        def problem(start: int, end: int) -> Problem:
            own, positive = rows.samples[start:end], rows.positive[start:end]
            costs, total = weights[own] * by_class[own], self.nu * weights[own].sum()
            return formulations.nu_classification(own, positive, costs, total)

        return Stack.of(*map(problem, rows.starts, rows.starts[1:]))
