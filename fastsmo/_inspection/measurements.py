"""Everything that `diagnose` measures on a model and its training rows, in float64."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score

from fastsmo._compiled.selection import Variables, find_biases, find_extremes
from fastsmo._estimators.base import model_of, rows_for, specification_of, targets_for
from fastsmo._estimators.validation import check_targets, check_weights
from fastsmo._matrix import Matrix, spread_evenly
from fastsmo._operators.base import Operator
from fastsmo._solvers.problem import Problem
from fastsmo._solvers.spread import median_and_spread
from fastsmo._threads import Workers
from fastsmo._training.codings import Classes
from fastsmo._training.model import Model
from fastsmo.kernels import Kernel

ON_BOUND = 1e-9  # relatively; a ν-classifier's coefficients have been divided and multiplied again
NOISE = 0.05  # of each column's standard deviation; or for sparse rows, of each value
REGRESSION_FLIP = 0.15  # of the targets' spread
KEPT_SHARES = (0.01, 0.1, 0.5)
NOISY_ROWS, KERNEL_ROWS = 1000, 150  # enough for a share, and for eigenvalues


class Optimality(NamedTuple):
    kkt_gap: float
    n_too_small: int  # coefficients that should be larger in size
    n_too_large: int
    duality_gap: float
    squared_norm: float  # of w
    n_free: int
    n_bounded: int
    spread: float  # of the decision values
    n_rows: int


def examine(
    problem: Problem, coefficients: NDArray, values: NDArray, intercept: float, tol: float
) -> Optimality:
    """`coefficients` and the decision `values` are given for each of the problem's samples."""
    unit = 1.0
    if problem.has_margin:
        unit = np.abs(coefficients).sum() / np.abs(problem.start).sum() or 1.0
    beta, lower, upper = problem.variables_of(coefficients / unit), problem.lower, problem.upper
    for bound in lower, upper:
        beta = np.where(np.isclose(beta, bound, rtol=ON_BOUND, atol=0), bound, beta)
    variables = Variables(problem.target, lower, upper, problem.group, beta, values / unit)
    extremes, biases = np.empty((problem.n_groups, 2)), np.zeros(problem.n_groups)
    find_extremes(variables, np.arange(len(values)), extremes)
    if problem.n_groups > 1:  # with one group, the intercept is the bias, and is in the values
        find_biases(variables, extremes, biases)
    gap = np.max(np.maximum(extremes[:, 0], biases) - np.minimum(extremes[:, 1], biases))

    residual = problem.target - np.resize(variables.output, len(beta)) - biases[problem.group]
    should_rise, should_fall = (residual > tol) & (beta < upper), (residual < -tol) & (beta > lower)
    # Without bounds, the largest coefficient is a bound that gives the same solution.
    reach = np.where(residual > 0, upper, lower)
    if problem.is_unbounded:
        reach = reach.clip(-np.abs(beta).max(), np.abs(beta).max())
    is_positive, total = upper > 0, problem.start.sum()
    n_bounded = _count((beta != 0) & ((beta == upper) | (beta == lower)))
    return Optimality(
        kkt_gap=float(gap),
        n_too_small=_count(np.where(is_positive, should_rise, should_fall)),
        n_too_large=_count(np.where(is_positive, should_fall, should_rise)),
        duality_gap=float(((reach - beta) * residual).sum() * unit**2),
        squared_norm=float((coefficients * values).sum() - intercept * total * unit),
        n_free=_count(coefficients) - n_bounded,
        n_bounded=n_bounded,
        spread=float(values.std()),
        n_rows=len(values),
    )


def _count(values: NDArray) -> int:
    return int(np.count_nonzero(values))


def training_targets(svm: Any, y: Any, weights: NDArray) -> NDArray:
    if not is_classifier(svm):
        return targets_for(svm, y, weights).values
    y = check_targets(svm, y, len(weights), None)
    targets = np.minimum(svm.classes_.searchsorted(y), len(svm.classes_) - 1)
    if np.any(svm.classes_[targets] != y):
        raise _other_labels()
    return targets


def _other_labels() -> ValueError:
    return ValueError("diagnose needs the training labels, and y is not those.")


@dataclass
class Measurements:
    svm: Any
    model: Model
    X: Matrix
    targets: NDArray
    weights: NDArray
    operator: Operator
    workers: Workers

    @classmethod
    def of(cls, svm: Any, X: Any, y: Any, sample_weight: Any, workers: Workers) -> "Measurements":
        model, X = model_of(svm), rows_for(svm, X, reset=False)
        decision, kernel = model.decision, model.decision.kernel
        if X.shape[0] != svm.shape_fit_[0] or (
            kernel.has_vectors and _differ(X[decision.support], decision.vectors)
        ):
            raise ValueError(
                "diagnose needs the training rows, in their order, and X is not those."
            )
        weights = check_weights(sample_weight, X.shape[0])
        targets = training_targets(svm, y, weights)
        if isinstance(model.coding, Classes) and np.any(
            targets[decision.support] != decision.labels
        ):
            raise _other_labels()
        kernel = kernel if decision.origin is None else kernel.centred()
        operator = kernel.exact_operator(X, svm.cache_size * 2**20, workers)
        return cls(svm, model, X, targets, weights, operator, workers)

    @property
    def kernel(self) -> Kernel:
        return self.model.decision.kernel

    @property
    def bounded(self) -> Any:
        """For each support vector, whether it is at a bound."""
        return self.model.report.bounded

    @property
    def machine_names(self) -> list[str]:
        names = self.model.coding.machine_names()
        return [names[at] for at in self.indices]

    @property
    def violations(self) -> dict[str, int]:
        counts = np.sum([(own.n_too_small, own.n_too_large) for own in self.machines], axis=0)
        return dict(zip(("too small", "too large"), counts.tolist(), strict=True))

    @property
    def tol(self) -> float:
        """`tol` at the data's scale."""
        return self.model.decision.tol

    @cached_property
    def target_spread(self) -> float:
        return median_and_spread(self.targets[self.weights > 0])[1]

    @cached_property
    def machines(self) -> list[Optimality]:
        model, operator, results = self.model.decision, self.operator, []
        shifts = model.intercept
        if operator.origin:
            shifts = shifts + model.weights_at(operator.origin())
        self.values, by_row = np.full(len(self.weights), np.nan), np.zeros(len(self.weights))
        self.indices: list[int] = []
        problems = self.model.coding.problems(self.targets, self.weights)
        formulation = specification_of(self.svm, self.workers).formulation
        for index in problems.sizes.nonzero()[0]:
            problem = formulation.stack(problems.subsets(slice(index, index + 1))).whole
            terms = slice(*model.coefficients.indptr[index : index + 2])
            rows = model.support[model.coefficients.indices[terms]]
            coefficients = model.coefficients.data[terms]
            values = (
                operator.matvec(rows, coefficients, problem.samples, self.workers) + shifts[index]
            )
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
        is_single = len(self.machines) == len(self.svm.intercept_) == 1
        if is_single and not (np.isnan(self.values).any() or getattr(self.svm, "probability", 0)):
            return self.values if is_regressor(self.svm) else (self.values > 0).astype(int)
        return self._predict(self.model, self.X)

    def score(self, predictions: NDArray) -> float:
        """Accuracy or R². With no targets, the share of the whole model's predictions."""
        if is_regressor(self.svm):
            return float(r2_score(self.targets, predictions, sample_weight=self.weights))
        truth = self.targets if is_classifier(self.svm) else self.predictions
        return float(accuracy_score(truth, predictions, sample_weight=self.weights))

    def truncated_score(self, share: float) -> float:
        """The score with only each machine's largest coefficients."""
        model = self.model.decision
        kept = largest_share(model.coefficients, share)
        used = np.unique(kept.indices)
        vectors = model.vectors[used] if model.kernel.has_vectors else model.vectors
        fewer = replace(model, support=model.support[used], vectors=vectors)
        fewer = replace(fewer, coefficients=kept[:, used], tol=100 * model.tol)
        return self.score(self._predict(replace(self.model, decision=fewer), self.X))

    @cached_property
    def flip_share(self) -> float | None:
        if not self.kernel.has_vectors:
            return None
        rows, random = spread_evenly(self.X.shape[0], NOISY_ROWS), np.random.default_rng(0)
        if hasattr(self.svm, "offset_"):  # free vectors lie on its boundary by construction
            inner = np.setdiff1d(rows, self.svm.support_[~self.bounded])
            rows = inner if len(inner) else rows
        noisy = self.X[rows].astype(float)
        if sp.issparse(noisy):
            noisy.data *= 1 + NOISE * random.normal(size=len(noisy.data))
        else:
            noisy += NOISE * self.column_spreads * random.normal(size=noisy.shape)
        change = np.abs(self._predict(self.model, noisy) - self.predictions[rows])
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
        rows = spread_evenly(self.X.shape[0], KERNEL_ROWS)
        return self.operator.entries(rows, rows, self.workers)

    def _predict(self, model: Model, X: Matrix) -> NDArray:
        if isinstance(model.coding, Classes):
            return model.answer(model.coding.indices, X, self.workers)
        values = model.scores(X, self.workers)
        return values if is_regressor(self.svm) else (values > 0).astype(int)


def largest_share(matrix: Matrix, share: float) -> sp.csr_array:
    """Only that share of each row's values."""
    kept = sp.csr_array(matrix, copy=True)
    for start, end in zip(kept.indptr, kept.indptr[1:], strict=False):
        own = kept.data[start:end]
        # Many are equal, at the bound, and sorted by class: ties are broken across all of them.
        order = np.random.default_rng(0).permutation(len(own))
        order = order[np.argsort(-np.abs(own[order]), kind="stable")]
        own[order[int(np.ceil(share * len(own))) :]] = 0
    kept.eliminate_zeros()
    return kept


def _differ(first: Matrix, second: Matrix) -> bool:
    if first.shape[0] == 0:
        return False
    if sp.issparse(first) or sp.issparse(second):
        first, second = sp.csr_array(first), sp.csr_array(second)
    return bool(abs(first - second).max() > 1e-6 * abs(second).max())
