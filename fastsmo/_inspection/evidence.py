"""Everything that `diagnose` measures on a model and its training rows."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score

from fastsmo._estimators.validation import check_targets, check_weights
from fastsmo._inspection.optimality import Optimality, examine
from fastsmo._models.batches import in_batches
from fastsmo._solvers.gram import ComputedGram, Gram, StoredGram
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.linear.gram import LinearGram
from fastsmo._solvers.matrix import Matrix, spread_evenly
from fastsmo._solvers.spread import median_and_spread
from fastsmo._solvers.workers import Workers

NOISE = 0.05  # of each column's standard deviation; or for sparse rows, of each value
REGRESSION_FLIP = 0.15  # of the targets' spread
KEPT_SHARES = (0.01, 0.1, 0.5)
NOISY_ROWS, KERNEL_ROWS = 1000, 150  # enough for a share, and for eigenvalues


@dataclass
class Evidence:
    svm: Any
    X: Matrix  # for a kernel that is not built in, the Gram matrix
    targets: NDArray
    weights: NDArray
    gram: Gram

    @classmethod
    def of(cls, fitted: Any, X: Any, y: Any, sample_weight: Any, workers: Workers) -> "Evidence":
        svm, model = copy.copy(fitted), fitted._model
        X = svm._rows_to_predict(X)
        if X.shape[0] != svm.shape_fit_[0] or (
            model.kernel and _differ(X[model.support], model.vectors)
        ):
            raise ValueError(
                "diagnose needs the training rows, in their order, and X is not those."
            )
        weights = check_weights(sample_weight, X.shape[0])
        if is_classifier(svm):
            y = check_targets(svm, y, len(weights), None)
            targets = np.minimum(svm.classes_.searchsorted(y), len(svm.classes_) - 1)
            if np.any(svm.classes_[targets] != y) or np.any(targets[model.support] != model.labels):
                raise ValueError("diagnose needs the training labels, and y is not those.")
        else:
            targets = svm._learn_targets(y, weights)
        gram: Gram
        if model.kernel is None:
            gram = StoredGram(X, workers)
        elif model.is_linear:
            gram = LinearGram(X, Layout.of(X), model.kernel, workers)
        else:
            gram = ComputedGram(X, Layout.of(X), model.kernel, np.float64, workers)
        return cls(svm, X, targets, weights, gram)

    @property
    def tol(self) -> float:
        """`tol` at the data's scale."""
        return self.svm._model.tol

    @cached_property
    def target_spread(self) -> float:
        return median_and_spread(self.targets[self.weights > 0])[1]

    @cached_property
    def machines(self) -> list[Optimality]:
        model, gram, results = self.svm._model, self.gram, []
        shifts = model.intercept
        if isinstance(gram, LinearGram) and gram.kernel.centred:
            shifts = shifts + model.weights_at(gram.layout.origin_row())
        self.values, by_row = np.full(len(self.weights), np.nan), np.zeros(len(self.weights))
        self.indices: list[int] = []
        tasks = self.svm._tasks(self.targets, self.weights)
        for index in tasks.sizes.nonzero()[0]:
            problem = tasks.set_up(slice(index, index + 1)).whole
            terms = slice(*model.coefficients.indptr[index : index + 2])
            rows = model.support[model.coefficients.indices[terms]]
            coefficients = model.coefficients.data[terms]
            values = gram.product(rows, coefficients, problem.samples) + shifts[index]
            self.values[problem.samples] = values
            by_row[rows] = coefficients
            own, by_row[rows] = by_row[problem.samples], 0.0
            offset = problem.offset
            results.append(examine(problem, own, values - offset, shifts[index] - offset, self.tol))
            self.indices.append(int(index))
        return results

    @cached_property
    def predictions(self) -> NDArray:
        """Each row's class index, 1 for an inlier and 0 for an outlier, or its predicted target."""
        if (
            len(self.machines)
            and len(self.svm.intercept_) == 1
            and not np.isnan(self.values).any()
            and not getattr(self.svm, "probability", False)
        ):
            return self.values if is_regressor(self.svm) else (self.values > 0).astype(int)
        return self._predict(self.svm, self.X)

    def score(self, predictions: NDArray) -> float:
        """Accuracy or R². With no targets, the share of the whole model's predictions."""
        if is_regressor(self.svm):
            return float(r2_score(self.targets, predictions, sample_weight=self.weights))
        truth = self.targets if is_classifier(self.svm) else self.predictions
        return float(accuracy_score(truth, predictions, sample_weight=self.weights))

    def truncated_score(self, share: float) -> float:
        """The score with only each machine's largest coefficients."""
        model, svm = self.svm._model, copy.copy(self.svm)
        kept = model.coefficients.copy()
        for start, end in zip(kept.indptr, kept.indptr[1:], strict=False):
            own = kept.data[start:end]
            # Many are equal, at the bound, and sorted by class: ties are broken across all of them.
            order = np.random.default_rng(0).permutation(len(own))
            order = order[np.argsort(-np.abs(own[order]), kind="stable")]
            own[order[int(np.ceil(share * len(own))) :]] = 0
        kept.eliminate_zeros()
        used = np.unique(kept.indices)
        vectors = model.vectors[used] if model.kernel else model.vectors
        svm._model = replace(
            model,
            support=model.support[used],
            vectors=vectors,
            coefficients=kept[:, used],
            tol=100 * model.tol,
        )
        return self.score(self._predict(svm, self.X))

    @cached_property
    def flip_share(self) -> float | None:
        if self.svm._model.kernel is None:
            return None
        rows, random = spread_evenly(self.X.shape[0], NOISY_ROWS), np.random.default_rng(0)
        if hasattr(self.svm, "offset_"):  # free vectors lie on its boundary by construction
            inner = np.setdiff1d(rows, self.svm.support_[~self.svm._is_bounded])
            rows = inner if len(inner) else rows
        noisy = self.X[rows].astype(float)
        if sp.issparse(noisy):
            noisy.data *= 1 + NOISE * random.normal(size=len(noisy.data))
        else:
            noisy += NOISE * self.column_spreads * random.normal(size=noisy.shape)
        change = np.abs(self._predict(self.svm, noisy) - self.predictions[rows])
        least = REGRESSION_FLIP * self.target_spread if is_regressor(self.svm) else 0
        return float(np.mean(change > least))

    @cached_property
    def column_spreads(self) -> NDArray:
        rows = self.X[spread_evenly(self.X.shape[0], 4 * NOISY_ROWS)].astype(float)
        if isinstance(rows, np.ndarray):
            return np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 0.0)
        squares, means = (np.asarray(own.mean(axis=0)).ravel() for own in (rows.power(2), rows))
        return np.sqrt(np.maximum(squares - means**2 - 1e-14 * squares, 0.0))

    @cached_property
    def kernel_sample(self) -> NDArray:
        rows, gram = spread_evenly(self.X.shape[0], KERNEL_ROWS), self.gram
        if not isinstance(gram, ComputedGram | LinearGram):
            return self.X[np.ix_(rows, rows)].astype(float)
        sample = ComputedGram(self.X[rows], gram.layout, gram.kernel, np.float64, gram.workers)
        return sample.stored().matrix[:, : len(rows)]

    def _predict(self, svm: Any, X: Matrix) -> NDArray:
        def answer(rows: Matrix) -> NDArray:
            if is_classifier(svm):
                return svm._labels(rows, self.gram.workers).astype(int)
            values = svm._model.decide(rows, self.gram.workers)[0]
            return values if is_regressor(svm) else (values > 0).astype(int)

        return in_batches(X, svm._width(), answer)


def _differ(first: Matrix, second: Matrix) -> bool:
    if first.shape[0] == 0:
        return False
    if sp.issparse(first) or sp.issparse(second):
        first, second = sp.csr_array(first), sp.csr_array(second)
    return bool(abs(first - second).max() > 1e-6 * abs(second).max())
