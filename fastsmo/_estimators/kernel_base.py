"""What the five kernel estimators share: their parameters, and the course of a fit."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _num_samples

from fastsmo._estimators import validation
from fastsmo._estimators.constraints import KERNEL_SHAPE, N_JOBS, POSITIVE
from fastsmo._estimators.docstrings import documented
from fastsmo._estimators.predictor import KernelPredictor
from fastsmo._estimators.reports import warn_if_identity, warn_if_unconverged, warn_if_wide_tube
from fastsmo._models.calibration import Calibration
from fastsmo._models.gamma import Moments, resolve_kernel
from fastsmo._models.machines import Machines
from fastsmo._models.model import KernelModel, Trained
from fastsmo._models.progress import Progress
from fastsmo._models.seeds import Seeds, Trail
from fastsmo._models.tasks import Tasks
from fastsmo._models.training import gram_for, train
from fastsmo._solvers.decomposition import Settings
from fastsmo._solvers.gram import Gram, StoredGram
from fastsmo._solvers.kernel import KINDS, Kernel
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.matrix import Matrix, as_dense
from fastsmo._solvers.workers import Workers

HISTORY_POINTS = 100


class KernelSVM(KernelPredictor, metaclass=ABCMeta):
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
    warm_start: bool

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KERNEL_SHAPE,
        "kernel": [StrOptions({*KINDS, "precomputed"}), callable],
        "tol": POSITIVE,
        "shrinking": ["boolean"],
        "cache_size": POSITIVE,
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "warm_start": ["boolean"],
        "n_jobs": N_JOBS,
    }
    _sums_to_zero: ClassVar[bool] = True  # whether Σβ = 0
    _training_items: Any = None  # what a kernel function compares new items with
    _fitted_cost = 1.0

    @documented
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the model.

        With ``kernel="precomputed"``, X is the Gram matrix of the training rows. With a kernel
        function, it is any sequence that the function accepts.

        {fit}
        """
        validation.check_parameters(self)
        with validation.all_or_nothing(self), Workers(self.n_jobs) as workers:
            seeds = self._seeds() if self.warm_start else None
            X = self._training_rows(X)
            weights = validation.check_weights(sample_weight, X.shape[0])
            targets = self._learn_targets(y, weights)
            if (kernel := self._resolve_kernel(X)) is None:
                validation.check_symmetric(X)
            self._train(X, kernel, targets, weights, workers, seeds)
        return self

    @abstractmethod
    def _learn_targets(self, y: Any, weights: NDArray) -> NDArray:
        """The targets as numbers, one for each weight."""

    @abstractmethod
    def _tasks(self, targets: NDArray, weights: NDArray) -> Tasks:
        """The binary problems, on the rows with a weight."""

    def _calibration(self, gram: Gram, targets: NDArray, weights: NDArray) -> Calibration | None:
        return None

    def _training_rows(self, X: Any) -> Matrix:
        """The rows; or for a kernel that is not built in, their Gram matrix."""
        for name in "_takes_any_width", "_base_in_doubt", "_label_order":  # an imported model's
            self.__dict__.pop(name, None)
        self._training_items = X if callable(self.kernel) else None
        if callable(self.kernel):
            for name in "n_features_in_", "feature_names_in_":
                self.__dict__.pop(name, None)
            self.shape_fit_ = getattr(X, "shape", (_num_samples(X),))
            return self._call_kernel(X)
        if self.kernel == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported. Pass X.toarray().")
        X = validation.check_rows(self, X, reset=True)
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"Precomputed matrix must be a square matrix, but X is {X.shape}.")
        self.shape_fit_ = X.shape
        return X

    def _rows_to_predict(self, X: Any) -> Matrix:
        if self._training_items is not None:
            return self._call_kernel(X)
        X = super()._rows_to_predict(X)
        return X if self._model.kernel else as_dense(X)

    def _call_kernel(self, X: Any) -> NDArray:
        assert callable(self.kernel)
        values = self.kernel(X, self._training_items)
        values = check_array(values, accept_sparse=True, dtype=float, input_name="The kernel")
        if values.shape != (expected := (_num_samples(X), self.shape_fit_[0])):
            raise ValueError(f"The kernel function gave shape {values.shape}, not {expected}.")
        return np.ascontiguousarray(as_dense(values))

    def _resolve_kernel(self, X: Matrix, moments: Moments | None = None) -> Kernel | None:
        if callable(self.kernel) or self.kernel == "precomputed":
            return None
        kernel = resolve_kernel(self.kernel, self.gamma, self.degree, self.coef0, X, moments)
        return replace(kernel, centred=self._sums_to_zero) if self.kernel == "linear" else kernel

    def _seeds(self) -> Seeds | None:
        """The last solution, for another fit to start from."""
        if not self.__sklearn_is_fitted__():
            return None
        return Seeds(self._model.support, self._model.coefficients, self._fitted_cost)

    def _train(
        self,
        X: Matrix,
        kernel: Kernel | None,
        targets: NDArray,
        weights: NDArray,
        workers: Workers,
        seeds: Seeds | None,
    ) -> None:
        tasks, layout = self._tasks(targets, weights), None if kernel is None else Layout.of(X)
        if kernel and layout:
            gram: Gram = gram_for(X, layout, kernel, tasks.sizes, self.tol, workers)
        else:
            gram = StoredGram(X, workers)
        with Progress(self.verbose, type(self).__name__, len(tasks.sizes)) as progress:
            machines = self._solve(gram, tasks, targets, weights, seeds, progress)
        warn_if_identity(gram, machines)
        del gram  # makes room for the model's copy of its vectors
        workers.release()
        self._publish(Trained(X, kernel, layout, targets, weights, machines))
        warn_if_unconverged(self, machines)
        warn_if_wide_tube(self, targets[weights > 0])

    def _solve(
        self,
        gram: Gram,
        tasks: Tasks,
        targets: NDArray,
        weights: NDArray,
        seeds: Seeds | Trail | None,
        progress: Progress,
        **options: Any,
    ) -> Machines:
        self._fitted_cost = float(getattr(self, "C", 1.0))
        if seeds is not None:
            tasks = seeds.sow(tasks, len(weights), self._fitted_cost)
        limits = float(self.tol), int(self.max_iter), bool(self.shrinking), self.cache_size * 2**20
        settings = Settings(*limits, **options)
        return train(gram, tasks, settings, progress, self._calibration(gram, targets, weights))

    def _publish(self, trained: Trained) -> None:
        """Sets every fitted attribute from the solved problems."""
        is_classifier = hasattr(self, "classes_")
        labels = trained.targets if is_classifier else np.zeros(len(trained.targets), np.intp)
        self._adopt(KernelModel.of(trained, labels, float(self.tol)))
        is_bounded = np.zeros(len(labels), bool)
        is_bounded[trained.machines.bounded] = True
        self._is_bounded = is_bounded[self._model.support]
        self._report(trained.machines)

    def _report(self, machines: Machines) -> None:
        """Sets the attributes that need no rows."""
        steps = np.minimum(machines.n_steps, 2**31 - 1).astype(np.int32)
        self.n_iter_: Any = steps if hasattr(self, "classes_") else int(steps[0])
        self.kkt_gap_, self.objective_ = machines.gaps, machines.objectives
        self.fit_status_ = int(machines.stops.any())
        step = len(machines.history) // HISTORY_POINTS + 1
        self.gap_history_ = machines.history[::-step][::-1].copy()
