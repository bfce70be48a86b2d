"""SVC, NuSVC, SVR, NuSVR and OneClassSVM."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from fastsmo._constraints import POSITIVE_OR_INFINITE
from fastsmo._docstrings import documented
from fastsmo._estimators.base import Regressor, model_of
from fastsmo._estimators.kernel_base import KernelClassifier, KernelSVM
from fastsmo._estimators.streaming import Streaming, has_built_in_kernel
from fastsmo._solvers import formulations
from fastsmo._solvers.formulations import Formulation
from fastsmo._training.codings import Outliers, Targets
from fastsmo._training.model import Model


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class SVC(KernelClassifier, Streaming):
    """Support vector classification.

    Parameters
    ----------
    {C}
    {kernel}
    {kernel_shape}
    {class_weight}
    {probability}
    {classifier}
    {solver}
    {window}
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

    C: float = 1.0
    constraints = KernelSVM.constraints | {"C": POSITIVE_OR_INFINITE}

    def _formulation(self) -> Formulation:
        return formulations.Classification(self.C)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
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
    {probability}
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

    nu: float = 0.5

    def _formulation(self) -> Formulation:
        return formulations.NuClassification(self.nu)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class SVR(Regressor, Streaming):
    """Support vector regression: errors within a tube cost nothing.

    Parameters
    ----------
    {C}
    epsilon : float, default=0.1
        The tube's half-width, in the units of y.
    {kernel}
    {kernel_shape}
    {solver}
    {window}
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

    C: float = 1.0
    epsilon: float = 0.1
    constraints = SVC.constraints

    def _formulation(self) -> Formulation:
        return formulations.Regression(self.epsilon, self.C)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class NuSVR(Regressor, KernelSVM):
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

    nu: float = 0.5
    C: float = 1.0  # finite, as the coefficients add up to C nu n

    def _formulation(self) -> Formulation:
        return formulations.NuRegression(self.nu, self.C)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class OneClassSVM(OutlierMixin, Streaming):
    """Finds the region that holds most of the data, to tell outliers from it.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training rows lie outside the region, and at least this share
        are support vectors. In (0, 1].
    {kernel}
    {kernel_shape}
    {solver}
    {window}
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

    nu: float = 0.5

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

    @available_if(has_built_in_kernel)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from one more batch of rows, as `SVC.partial_fit` does.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        self
        """
        return super().partial_fit(X, None, sample_weight=sample_weight)

    @documented
    def decision_function(self, X: Any) -> NDArray:
        """Positive inside the region, and negative outside.

        {rows}
        ndarray of shape (n_samples,)
        """
        return self._answer(Model.scores, X)

    @documented
    def score_samples(self, X: Any) -> NDArray:
        """The decision values without their offset: the higher, the more usual the row.

        {rows}
        ndarray of shape (n_samples,)
        """
        return self.decision_function(X) - model_of(self).decision.intercept

    @documented
    def predict(self, X: Any) -> NDArray:
        """1 for an inlier, and -1 for an outlier.

        {rows}
        ndarray of shape (n_samples,)
        """
        return self._answer(Model.predict, X)

    def _formulation(self) -> Formulation:
        return formulations.OneClass(self.nu)

    def _coding(self, fitted: Any = None) -> Any:
        return fitted or Outliers()

    def _targets(self, y: Any, weights: NDArray) -> Targets:
        return Targets(Outliers(), np.zeros(len(weights)), weights)

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        self.offset_ = -self.intercept_
