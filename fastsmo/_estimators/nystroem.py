"""NystroemSVC and NystroemSVR: kernel models over a sample of landmarks, in linear time."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions

from fastsmo._estimators import constraints, validation
from fastsmo._estimators.docstrings import documented
from fastsmo._estimators.predictor import KernelPredictor
from fastsmo._estimators.reports import warn_if_linear_unconverged, warn_if_wide_tube
from fastsmo._models.gamma import resolve_kernel
from fastsmo._models.linear import one_vs_rest, train_linear
from fastsmo._models.model import KernelModel
from fastsmo._models.multiclass import best_of_rest, by_class
from fastsmo._models.progress import Progress
from fastsmo._solvers.gram import ComputedGram
from fastsmo._solvers.kernel import KINDS
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.linear.blas import serial_blas
from fastsmo._solvers.linear.design import Design
from fastsmo._solvers.linear.landmarks import LandmarkDesign
from fastsmo._solvers.linear.loss import Loss, RowLoss, make_terms
from fastsmo._solvers.linear.methods import Goal, minimise
from fastsmo._solvers.precision import checked
from fastsmo._solvers.spread import median_and_spread
from fastsmo._solvers.workers import Workers

DECISION_TOL = 1e-3  # as for the exact estimators by default


class NystroemSVM(KernelPredictor, metaclass=ABCMeta):
    """A linear problem on Nyström's features, turned into a kernel model on the landmarks."""

    C: float
    degree: int
    gamma: str | float
    coef0: float
    n_components: int
    tol: float
    max_iter: int
    verbose: bool
    random_state: int | np.random.RandomState | None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **constraints.KERNEL_SHAPE,
        "C": constraints.POSITIVE,
        "kernel": [StrOptions(set(KINDS))],
        "n_components": constraints.POSITIVE_COUNT,
        "tol": constraints.POSITIVE,
        "max_iter": constraints.COUNT,
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "n_jobs": constraints.N_JOBS,
    }

    @documented
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the model.

        {fit}
        """
        validation.check_parameters(self)
        with validation.all_or_nothing(self), Workers(self.n_jobs) as workers, serial_blas():
            X = validation.check_rows(self, X, reset=True)
            weights = validation.check_weights(sample_weight, X.shape[0])
            targets, labels = self._learn_targets(y, weights)
            rows = np.flatnonzero(weights)
            shuffled = check_random_state(self.random_state or 0).permutation(rows)
            landmarks = shuffled[: self.n_components]
            landmarks = landmarks[np.lexsort([landmarks, labels[landmarks]])]

            kernel = resolve_kernel(self.kernel, self.gamma, self.degree, self.coef0, X)
            kernel, layout = replace(kernel, centred=self.kernel == "linear"), Layout.of(X)
            gram = checked(ComputedGram(X, layout, kernel, np.float64, workers))
            design = LandmarkDesign(gram, rows, landmarks)
            losses, shift, unit = self._losses(design, targets[rows], self.C * weights[rows])
            method = partial(minimise, goal=Goal(float(self.tol), int(self.max_iter)))
            with Progress(self.verbose, type(self).__name__, len(losses)) as progress:
                outcomes = train_linear(losses, method, workers, progress)

            terms = np.array([design.whitening @ outcome.weights for outcome in outcomes])
            coefficients = np.zeros((len(terms), len(landmarks)))
            coefficients[:, design.order] = terms[:, :-1]
            vectors, intercept = X[landmarks].astype(float), terms[:, -1] + shift
            parts = landmarks, labels[landmarks], vectors, sp.csr_array(coefficients), intercept
            model = KernelModel(kernel, *parts, DECISION_TOL * unit)
            self._adopt(model.about(layout.origin_row()) if kernel.centred else model)
            self.n_iter_ = max(outcome.n_iter for outcome in outcomes)
            warn_if_linear_unconverged(self, outcomes)
            warn_if_wide_tube(self, targets[rows])
        return self

    @abstractmethod
    def _learn_targets(self, y: ArrayLike, weights: NDArray) -> tuple[NDArray, NDArray]:
        """The targets as numbers, and each row's class."""

    @abstractmethod
    def _losses(
        self, design: Design, targets: NDArray, costs: NDArray
    ) -> tuple[list[Callable[[], Loss]], float, float]:
        """The problems, what was taken off their targets, and the scale of their tolerance."""


@documented
class NystroemSVC(ClassifierMixin, NystroemSVM):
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

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NystroemSVM._parameter_constraints,
        "class_weight": constraints.CLASS_WEIGHT,
    }

    def __init__(
        self,
        *,
        n_components: int = 1000,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        class_weight: dict | str | None = None,
        verbose: bool = False,
        max_iter: int = 1000,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    @documented
    def decision_function(self, X: Any) -> NDArray:
        """Each row's score for each class.

        {rows}
        ndarray of shape (n_samples, n_classes)
            With two classes, shape (n_samples,), and positive for ``classes_[1]``.
        """
        return self._in_batches(
            X, lambda rows, workers: by_class(self._model.decide(rows, workers))
        )

    @documented
    def predict(self, X: Any) -> NDArray:
        """The class of each row.

        {rows}
        ndarray of shape (n_samples,)
        """
        return self._in_batches(
            X, lambda rows, workers: self.classes_[best_of_rest(self._model.decide(rows, workers))]
        )

    def _learn_targets(self, y: ArrayLike, weights: NDArray) -> tuple[NDArray, NDArray]:
        self.classes_, labels, self.class_weight_ = validation.check_classes(self, y, weights)
        return labels, labels

    def _losses(
        self, design: Design, targets: NDArray, costs: NDArray
    ) -> tuple[list[Callable[[], Loss]], float, float]:
        return one_vs_rest(design, targets, costs, self.class_weight_, squared=True), 0.0, 1.0


@documented
class NystroemSVR(RegressorMixin, NystroemSVM):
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

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NystroemSVM._parameter_constraints,
        "epsilon": constraints.NOT_NEGATIVE,
    }

    def __init__(
        self,
        *,
        n_components: int = 1000,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        verbose: bool = False,
        max_iter: int = 1000,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.verbose = verbose
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    @documented
    def predict(self, X: Any) -> NDArray:
        """The predicted target of each row.

        {rows}
        ndarray of shape (n_samples,)
        """
        return self._values(X)

    def _learn_targets(self, y: ArrayLike, weights: NDArray) -> tuple[NDArray, NDArray]:
        targets = validation.check_targets(self, y, len(weights), float)
        return targets, np.zeros(len(weights), np.intp)

    def _losses(
        self, design: Design, targets: NDArray, costs: NDArray
    ) -> tuple[list[Callable[[], Loss]], float, float]:
        # The intercept is penalised, so it should start from the best constant.
        median = float(np.quantile(targets, 0.5, weights=costs, method="inverted_cdf"))
        terms = make_terms(targets - median, costs, epsilon=self.epsilon)
        unit = min(1.0, median_and_spread(targets)[1])
        return [partial(RowLoss, design, terms, costs)], median, unit
