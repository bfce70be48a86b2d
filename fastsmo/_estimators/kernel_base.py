"""What the five kernel estimators share: parameters, the course of a fit, and fitted attributes."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _num_samples, check_is_fitted

from fastsmo._estimators.kernel_choice import resolve_kernel
from fastsmo._estimators.reports import warn_if_diagonal, warn_if_unconverged
from fastsmo._estimators.validation import (
    all_or_nothing,
    check_parameters,
    check_rows,
    check_weights,
    public_sparse,
)
from fastsmo._models.calibration import Calibration
from fastsmo._models.machine import Machine
from fastsmo._models.model import KernelModel, gather_machines
from fastsmo._models.progress import Progress
from fastsmo._models.training import Task, gram_for, train
from fastsmo._solvers.decomposition import Settings
from fastsmo._solvers.encoding import Layout
from fastsmo._solvers.gram import Gram, StoredGram
from fastsmo._solvers.kernel import KINDS, Kernel
from fastsmo._solvers.matrix import Matrix, as_dense
from fastsmo._solvers.problem import Stop
from fastsmo._solvers.workers import Workers

BATCH_VALUES = 2**21  # decision values that prediction holds at a time
HISTORY_POINTS = 100

KERNEL_CONSTRAINTS = {
    "degree": [Interval(Integral, 0, 2**31, closed="left")],
    "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
    "coef0": [Interval(Real, None, None, closed="neither")],
}
N_JOBS = [
    None,
    Interval(Integral, None, 0, closed="neither"),
    Interval(Integral, 1, None, closed="left"),
]
COST = [Interval(Real, 0, None, closed="right")]
NU = [Interval(Real, 0, 1, closed="right")]


class KernelSVM(BaseEstimator, metaclass=ABCMeta):
    """A subclass says what its targets are, and which problems they make."""

    kernel: str | Callable[[Any, Any], Any]
    degree: int
    gamma: str | float
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    verbose: bool
    max_iter: int
    n_jobs: int | None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KERNEL_CONSTRAINTS,
        "kernel": [StrOptions({*KINDS, "precomputed"}), callable],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "shrinking": ["boolean"],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "n_jobs": N_JOBS,
    }
    _sums_to_zero: ClassVar[bool] = True  # whether Σβ = 0

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows. With ``kernel="precomputed"``, their Gram matrix; with a kernel
            function, any sequence that it accepts.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Scales each row's cost. A negative weight counts as zero.

        Returns
        -------
        self
            The fitted estimator. If the fit fails, the estimator stays as it was.
        """
        check_parameters(self)
        with all_or_nothing(self), Workers(self.n_jobs) as workers:
            X = self._check_training_rows(X)
            weights = check_weights(sample_weight, X.shape[0])
            targets = self._learn_targets(y, weights)
            self._train(X, self._resolve_kernel(X), targets, weights, workers)
        return self

    @abstractmethod
    def _learn_targets(self, y: Any, weights: NDArray) -> NDArray:
        """The targets as numbers, one for each weight."""

    @abstractmethod
    def _tasks(self, targets: NDArray, weights: NDArray) -> list[Task]:
        """The binary problems, on the rows with a weight."""

    def _calibration(self, targets: NDArray, weights: NDArray) -> Calibration | None:
        return None

    def _check_training_rows(self, X: Any) -> Matrix:
        """The rows; or for a kernel that is not built in, their Gram matrix."""
        self._training_items = X if callable(self.kernel) else None
        if callable(self.kernel):
            for name in "n_features_in_", "feature_names_in_":
                vars(self).pop(name, None)
            self.shape_fit_ = getattr(X, "shape", (_num_samples(X),))
            return self._call_kernel(X)
        if self.kernel == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported. Pass X.toarray().")
        X = check_rows(self, X, reset=True)
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"Precomputed matrix must be a square matrix, but X is {X.shape}.")
        self.shape_fit_ = X.shape
        return X

    def _call_kernel(self, X: Any) -> NDArray:
        assert callable(self.kernel)
        values = self.kernel(X, self._training_items)
        values = check_array(values, accept_sparse=True, dtype=float, input_name="The kernel")
        if values.shape != (expected := (_num_samples(X), self.shape_fit_[0])):
            raise ValueError(f"The kernel function gave shape {values.shape}, not {expected}.")
        return np.ascontiguousarray(as_dense(values))

    def _resolve_kernel(self, X: Matrix) -> Kernel | None:
        if callable(self.kernel) or self.kernel == "precomputed":
            return None
        kernel = resolve_kernel(self.kernel, self.gamma, self.degree, self.coef0, X)
        return replace(kernel, centred=self._sums_to_zero) if self.kernel == "linear" else kernel

    def _settings(self) -> Settings:
        cache_bytes = self.cache_size * 2**20
        return Settings(float(self.tol), int(self.max_iter), bool(self.shrinking), cache_bytes)

    def _train(
        self, X: Matrix, kernel: Kernel | None, targets: NDArray, weights: NDArray, workers: Workers
    ) -> None:
        tasks, calibration = self._tasks(targets, weights), self._calibration(targets, weights)
        layout = None if kernel is None else Layout.of(X)
        gram: Gram = (
            StoredGram(X, workers)
            if kernel is None or layout is None
            else gram_for(X, layout, kernel, tasks, self.tol, workers)
        )
        with Progress(self.verbose, type(self).__name__, len(tasks)) as progress:
            machines = train(gram, tasks, self._settings(), progress, calibration)
        del gram  # makes room for the model's copy of its vectors
        workers.release()
        self._publish(X, kernel, layout, machines, targets)
        warn_if_unconverged(self, machines)
        warn_if_diagonal(X, kernel, machines)

    def _publish(
        self,
        X: Matrix,
        kernel: Kernel | None,
        layout: Layout | None,
        machines: list[Machine],
        targets: NDArray,
    ) -> None:
        """Sets every fitted attribute from the solved problems."""
        labels = self._vector_labels(targets)
        support, coefficients = gather_machines(machines, labels)
        vectors = np.zeros((0, 0)) if kernel is None else X[support].astype(float, copy=False)
        intercept = np.array([machine.intercept for machine in machines])
        model = KernelModel(kernel, support, vectors, coefficients, intercept, self.tol)
        if kernel is not None and layout is not None and kernel.centred and len(layout.shifted):
            intercept -= (model.coef * layout.origin).sum(axis=1)
        self._adopt(model, labels[support])
        steps = np.array([min(machine.n_steps, 2**31 - 1) for machine in machines], np.int32)
        self.n_iter_: Any = steps if hasattr(self, "classes_") else int(steps[0])
        self.kkt_gap_ = np.array([machine.gap for machine in machines])
        self.objective_ = np.array([machine.objective for machine in machines])
        self.fit_status_ = int(any(machine.stop is not Stop.CONVERGED for machine in machines))
        history = machines[steps.argmax()].history
        self.gap_history_ = (
            history[np.unique(np.linspace(0, len(history) - 1, HISTORY_POINTS, dtype=int))]
            if len(history) > HISTORY_POINTS
            else history.copy()
        )

    def _vector_labels(self, targets: NDArray) -> NDArray:
        """Each row's class, by which support vectors are sorted and counted."""
        return np.zeros(len(targets), np.intp)

    def _adopt(self, model: KernelModel, labels: NDArray) -> None:
        """Takes `model` as the fitted model. `labels` are the classes of its vectors."""
        self._model = model
        self.support_ = model.support.astype(np.int32)
        self.support_vectors_ = model.vectors
        self.dual_coef_ = self._dual_coef(model, labels)
        self.intercept_ = model.intercept.copy()
        n_classes = len(getattr(self, "classes_", [0]))
        self.n_support_ = np.bincount(labels, minlength=n_classes).astype(np.int32)
        if sp.issparse(model.vectors):
            self.support_vectors_ = public_sparse(model.vectors)
            self.dual_coef_ = public_sparse(self.dual_coef_)

    def _dual_coef(self, model: KernelModel, labels: NDArray) -> NDArray:
        return model.coefficients.toarray()

    @property
    def coef_(self) -> Matrix:
        """The weights of the features, of shape (n_problems, n_features). Linear kernel only."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        coef = self._model.coef.copy()
        coef = public_sparse(coef) if sp.issparse(coef) else coef
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    def _in_batches(self, X: Any, answer: Callable[[Matrix, Workers], NDArray]) -> NDArray:
        """Checks X, and joins the answers for its rows, taken a bounded batch at a time."""
        if "_model" not in vars(self):
            check_is_fitted(self)
        if self._training_items is not None:
            X = self._call_kernel(X)
        else:
            X = check_rows(self, X, reset=False)
            X = as_dense(X) if self._model.kernel is None else X
        width = len(self._model.intercept if self._model.kernel else self._model.support)
        step = max(64, BATCH_VALUES // (max(width, len(self._model.intercept)) + 8))
        with Workers(self.n_jobs) as workers:
            if X.shape[0] <= step:
                return answer(X, workers)
            first = answer(X[:step], workers)
            answers = np.empty((X.shape[0], *first.shape[1:]), first.dtype)
            answers[:step] = first
            for start in range(step, X.shape[0], step):
                answers[start : start + step] = answer(X[start : start + step], workers)
        return answers

    def _values(self, X: Any) -> NDArray:
        """The decision values of a model with one machine."""
        return self._in_batches(X, lambda rows, workers: self._model.decide(rows, workers)[0])

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
