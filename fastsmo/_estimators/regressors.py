"""SVR and NuSVR."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin

from fastsmo._estimators.constraints import NOT_NEGATIVE, NU, POSITIVE, POSITIVE_OR_INFINITE
from fastsmo._estimators.docstrings import documented
from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._estimators.streaming import Streaming
from fastsmo._estimators.validation import check_targets
from fastsmo._models.tasks import Tasks
from fastsmo._solvers import formulations
from fastsmo._solvers.problem import Problem


class KernelRegressor(RegressorMixin, KernelSVM):
    """One machine, whose value is the prediction."""

    @documented
    def predict(self, X: Any) -> NDArray:
        """The predicted target of each row.

        {rows}
        ndarray of shape (n_samples,)
        """
        return self._values(X)

    @abstractmethod
    def _problem(self, samples: NDArray, y: NDArray, weights: NDArray) -> Problem: ...

    def _learn_targets(self, y: Any, weights: NDArray) -> NDArray:
        return check_targets(self, y, len(weights), np.float64)

    def _tasks(self, targets: NDArray, weights: NDArray) -> Tasks:
        rows = np.flatnonzero(weights)
        y, weights = targets[rows], weights[rows]
        return Tasks.single(2 * len(rows), lambda: self._problem(rows, y, weights))


@documented
class SVR(Streaming, KernelRegressor):
    """Support vector regression: errors within a tube cost nothing.

    Parameters
    ----------
    {C}
    epsilon : float, default=0.1
        The tube's half-width, in the units of y.
    {kernel}
    {kernel_shape}
    {solver}
    {n_jobs}

    Attributes
    ----------
    {fitted}

    Examples
    --------
    >>> from fastsmo import SVR
    >>> SVR(kernel="linear", epsilon=0).fit([[0], [1], [2]], [1, 2, 3]).predict([[3]]).round(2)
    array([4.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelSVM._parameter_constraints,
        "C": POSITIVE_OR_INFINITE,
        "epsilon": NOT_NEGATIVE,
    }

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 512,
        verbose: bool = False,
        max_iter: int = -1,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _problem(self, samples: NDArray, y: NDArray, weights: NDArray) -> Problem:
        return formulations.regression(samples, y, self.C * weights, self.epsilon)

    def _batch_targets(self, y: Any, classes: ArrayLike | None, n_rows: int) -> NDArray:
        return check_targets(self, y, n_rows, np.float64)


@documented
class NuSVR(KernelRegressor):
    """Support vector regression that finds the tube's width itself.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows lie outside the tube, and at least this share are support
        vectors. In (0, 1].
    C : float, default=1.0
        The cost of an error beyond the tube.
    {kernel}
    {kernel_shape}
    {solver}
    {n_jobs}

    Attributes
    ----------
    {fitted}

    Examples
    --------
    >>> from fastsmo import NuSVR
    >>> NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [1, 2, 3]).predict([[3]]).round(2)
    array([4.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelSVM._parameter_constraints,
        "C": POSITIVE,  # the coefficients add up to C nu n
        "nu": NU,
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 512,
        verbose: bool = False,
        max_iter: int = -1,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _problem(self, samples: NDArray, y: NDArray, weights: NDArray) -> Problem:
        return formulations.nu_regression(samples, y, self.C * weights, self.nu)
