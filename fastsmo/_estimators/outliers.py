"""OneClassSVM."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OutlierMixin

from fastsmo._estimators.constraints import NU
from fastsmo._estimators.docstrings import documented
from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._models.model import KernelModel
from fastsmo._models.tasks import Tasks
from fastsmo._solvers.formulations import one_class


@documented
class OneClassSVM(OutlierMixin, KernelSVM):
    """Finds the region that holds most of the data, to tell outliers from it.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training rows lie outside the region, and at least this share
        are support vectors. In (0, 1].
    {kernel}
    {kernel_shape}
    {solver}
    {n_jobs}

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        ``score_samples`` less ``decision_function``.
    {fitted}

    Examples
    --------
    >>> from fastsmo import OneClassSVM
    >>> OneClassSVM(gamma=1, nu=0.1).fit([[3.0], [3.1], [3.2]]).predict([[3.1], [9.0]])
    array([ 1, -1])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelSVM._parameter_constraints,
        "nu": NU,
    }
    _sums_to_zero: ClassVar[bool] = False

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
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
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the region.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            How many rows each row counts as. A negative weight counts as zero.

        Returns
        -------
        self
        """
        return super().fit(X, y, sample_weight)

    @documented
    def decision_function(self, X: Any) -> NDArray:
        """Positive inside the region, and negative outside.

        {rows}
        ndarray of shape (n_samples,)
        """
        return self._values(X)

    @documented
    def score_samples(self, X: Any) -> NDArray:
        """The decision values without their offset: the higher, the more usual the row.

        {rows}
        ndarray of shape (n_samples,)
        """
        return self.decision_function(X) - self._model.intercept

    @documented
    def predict(self, X: Any) -> NDArray:
        """1 for an inlier, and -1 for an outlier.

        {rows}
        ndarray of shape (n_samples,)
        """
        return np.where(self.decision_function(X) > 0, 1, -1)

    def _learn_targets(self, y: Any, weights: NDArray) -> NDArray:
        return np.zeros(len(weights))

    def _tasks(self, targets: NDArray, weights: NDArray) -> Tasks:
        rows = np.flatnonzero(weights)
        return Tasks.single(len(rows), lambda: one_class(rows, weights[rows], self.nu))

    def _adopt(self, model: KernelModel) -> None:
        super()._adopt(model)
        self.offset_ = -self.intercept_
