"""NystroemSVC and NystroemSVR: kernel models over a sample of landmarks, in linear time."""

from dataclasses import dataclass

import numpy as np

from fastsmo._constraints import CONSTRAINTS, one_of
from fastsmo._docstrings import documented
from fastsmo._estimators.base import Classifier, Regressor
from fastsmo._estimators.predictor import KernelPredictor
from fastsmo._matrix import Matrix
from fastsmo._solvers.linear.loss import Stopping
from fastsmo._threads import Workers
from fastsmo._training.codings import Targets
from fastsmo._training.model import Model
from fastsmo._training.nystroem import NystroemSpecification
from fastsmo.kernels import BY_NAME, Kernel


@dataclass(eq=False, repr=False, kw_only=True)
class NystroemSVM(KernelPredictor):
    n_components: int = 1000
    C: float = 1.0
    tol: float = 1e-3
    max_iter: int = 1000
    random_state: int | np.random.RandomState | None = None
    constraints = CONSTRAINTS | {"kernel": [*one_of(*BY_NAME.keys() - {"precomputed"}), Kernel]}

    def _specification(self, workers: Workers) -> NystroemSpecification:
        return NystroemSpecification(
            self.C,
            Stopping(float(self.tol), int(self.max_iter)),
            workers,
            self._title(),
            epsilon=getattr(self, "epsilon", None),
            is_squared=isinstance(self, Classifier),
            kernel=self._kernel(),
            n_components=self.n_components,
            seed=self.random_state,
            names=getattr(self, "feature_names_in_", None),
        )

    def _fit(self, X: Matrix, targets: Targets, workers: Workers) -> Model:
        return next(self._specification(workers).path(X, targets, [self.C]))


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class NystroemSVC(Classifier, NystroemSVM):
    """An approximate kernel classifier, for more rows than `SVC` can take.

    It minimises `LinearSVC`'s squared hinge loss, one class against the rest, over the functions
    that `n_components` landmarks span.

    Parameters
    ----------
    {nystroem}
    {kernel_shape}
    {class_weight}
    {n_jobs}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    {landmarks}

    Examples
    --------
    >>> from fastsmo import NystroemSVC
    >>> NystroemSVC().fit([[0, 0], [0, 1], [3, 3], [3, 4]], [0, 0, 1, 1]).predict([[2, 3]])
    array([1])
    """


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class NystroemSVR(Regressor, NystroemSVM):
    """An approximate kernel regressor, for more rows than `SVR` can take.

    It minimises `SVR`'s loss over the functions that `n_components` landmarks span.

    Parameters
    ----------
    epsilon : float, default=0.1
        The half-width of the tube within which errors cost nothing, in the units of y.
    {nystroem}
    {kernel_shape}
    {n_jobs}

    Attributes
    ----------
    {landmarks}

    Examples
    --------
    >>> from fastsmo import NystroemSVR
    >>> NystroemSVR(epsilon=0).fit([[0], [1], [2]], [1, 2, 3]).predict([[1]]).round(2)
    array([2.])
    """

    epsilon: float = 0.1
