"""LinearSVC and LinearSVR."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from fastsmo._estimators import validation
from fastsmo._estimators.constraints import CLASS_WEIGHT, COUNT, N_JOBS, NOT_NEGATIVE, POSITIVE
from fastsmo._estimators.docstrings import documented
from fastsmo._estimators.reports import warn_if_linear_unconverged, warn_if_wide_tube
from fastsmo._estimators.state import Stored
from fastsmo._models import multiclass
from fastsmo._models.batches import in_batches
from fastsmo._models.linear import one_vs_rest, train_linear
from fastsmo._models.model import finite
from fastsmo._models.progress import Progress
from fastsmo._models.weights import linear_scores
from fastsmo._solvers.linear.crammer_singer import JointLoss
from fastsmo._solvers.linear.design import RowDesign
from fastsmo._solvers.linear.lasso import minimise_l1
from fastsmo._solvers.linear.loss import Loss, RowLoss, make_terms
from fastsmo._solvers.linear.methods import Goal, Outcome, minimise
from fastsmo._solvers.matrix import Matrix, as_dense, rows_of
from fastsmo._solvers.workers import Workers

# The values of `dual` that scikit-learn accepts for each penalty and loss.
DUALS = {
    ("l2", "hinge"): (True,),
    ("l2", "squared_hinge"): (True, False),
    ("l1", "squared_hinge"): (False,),
    ("l2", "epsilon_insensitive"): (True,),
    ("l2", "squared_epsilon_insensitive"): (True, False),
}


class LinearSVM(Stored):
    """What the two linear estimators share."""

    loss: str
    dual: str | bool
    tol: float
    C: float
    fit_intercept: bool
    intercept_scaling: float
    verbose: int
    max_iter: int
    n_jobs: int | None
    coef_: Any
    intercept_: Any

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "dual": ["boolean", StrOptions({"auto"})],
        "tol": POSITIVE,
        "C": POSITIVE,
        "fit_intercept": ["boolean"],
        "intercept_scaling": POSITIVE,
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "max_iter": COUNT,
        "n_jobs": N_JOBS,
    }

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix, which saves memory when most weights are zero.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        self.coef_ = validation.public_sparse(self.coef_.reshape(-1, self.n_features_in_))
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        self.coef_ = as_dense(self.coef_)
        if isinstance(self, RegressorMixin):
            self.coef_ = self.coef_.ravel()
        return self

    def _check_dual(self, penalty: str) -> None:
        accepted = DUALS.get((penalty, self.loss), ())
        if not accepted or self.dual not in ("auto", *accepted):
            remedy = 'Use dual="auto".' if accepted else 'The L1 penalty needs "squared_hinge".'
            raise ValueError(
                f"Unsupported set of arguments: penalty={penalty!r}, loss={self.loss!r}, "
                f"dual={self.dual!r}. {remedy}"
            )

    def _design(self, X: Matrix, rows: NDArray, workers: Workers) -> RowDesign:
        bias = self.intercept_scaling * self.fit_intercept
        return RowDesign(rows_of(X), X.shape[1], bias, workers).take(rows)

    def _solve(
        self, losses: list[Callable[[], Loss]], method: Callable[..., Outcome], workers: Workers
    ) -> NDArray:
        """The weights of each problem."""
        method = partial(method, goal=Goal(float(self.tol), int(self.max_iter)))
        with Progress(bool(self.verbose), type(self).__name__, len(losses)) as progress:
            outcomes = train_linear(losses, method, workers, progress)
        self.n_iter_ = max(outcome.n_iter for outcome in outcomes)
        warn_if_linear_unconverged(self, outcomes)
        return np.array([outcome.weights for outcome in outcomes])

    def _publish(self, weights: NDArray) -> None:
        self.coef_ = np.ascontiguousarray(weights[:, :-1])
        self.intercept_ = self.intercept_scaling * weights[:, -1] if self.fit_intercept else 0.0

    def _in_batches(self, X: Any, answer: Callable[[NDArray], NDArray]) -> NDArray:
        """`answer` gets the scores of some rows, as (problems, rows)."""
        check_is_fitted(self)
        X = validation.check_rows(self, X, reset=False)
        coef = self.coef_ if self.coef_.ndim == 2 else self.coef_[None]
        return in_batches(
            X,
            coef.shape[0],
            lambda rows: answer(finite(linear_scores(rows, coef.T) + self.intercept_).T),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@documented
class LinearSVC(ClassifierMixin, LinearSVM):
    """Linear support vector classification, for many rows or many features.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        The norm of the weights. "l1" sets many of them to zero.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        The cost of a margin violation. "hinge" needs the "l2" penalty.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        One problem for each class against the rest, or one for all classes together, which
        ignores `penalty`, `loss` and `dual`.
    {class_weight}
    {linear}
    {n_jobs}

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features), or (n_classes, n_features) for over two classes
        The weights of the features.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constants, or 0.0 without `fit_intercept`.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_iter_ : int
        The most iterations that any problem took.

    Examples
    --------
    >>> from fastsmo import LinearSVC
    >>> LinearSVC().fit([[0, 0], [0, 1], [3, 3], [3, 4]], [0, 0, 1, 1]).predict([[2, 3]])
    array([1])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearSVM._parameter_constraints,
        "penalty": [StrOptions({"l1", "l2"})],
        "loss": [StrOptions({"hinge", "squared_hinge"})],
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
        "class_weight": CLASS_WEIGHT,
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: str | bool = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict | str | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @documented
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the model.

        {fit}
        """
        validation.check_parameters(self)
        is_joint = self.multi_class == "crammer_singer"
        if not is_joint:
            self._check_dual(self.penalty)
        with validation.all_or_nothing(self), Workers(self.n_jobs) as workers:
            X = validation.check_rows(self, X, reset=True)
            weights = validation.check_weights(sample_weight, X.shape[0])
            self.classes_, labels, by_class = validation.check_classes(self, y, weights)
            rows = np.flatnonzero(weights * by_class[labels] if is_joint else weights)
            design = self._design(X, rows, workers)
            labels, costs = labels[rows], self.C * weights[rows]
            if is_joint and len(by_class) == 2:  # w₁ = -w₀ makes it a hinge in w₁ - w₀, at 2 C
                losses = one_vs_rest(design, labels, 2 * costs, by_class, squared=False)
                self._publish(self._solve(losses, minimise, workers))
            elif is_joint:
                joint = partial(JointLoss, design, labels, len(by_class), costs * by_class[labels])
                fitted = self._solve([joint], minimise, workers).reshape(-1, len(by_class)).T
                self._publish(fitted)
            else:
                losses = one_vs_rest(design, labels, costs, by_class, squared=self.loss != "hinge")
                method = partial(minimise_l1, X=X, rows=rows) if self.penalty == "l1" else minimise
                self._publish(self._solve(losses, method, workers))
        return self

    @documented
    def decision_function(self, X: Any) -> NDArray:
        """Each row's score for each class.

        {rows}
        ndarray of shape (n_samples, n_classes)
            With two classes, shape (n_samples,), and positive for ``classes_[1]``.
        """
        return self._in_batches(X, multiclass.by_class)

    @documented
    def predict(self, X: Any) -> NDArray:
        """The class of each row.

        {rows}
        ndarray of shape (n_samples,)
        """
        return self._in_batches(X, lambda scores: self.classes_[multiclass.best_of_rest(scores)])


@documented
class LinearSVR(RegressorMixin, LinearSVM):
    """Linear support vector regression, for many rows or many features.

    Parameters
    ----------
    epsilon : float, default=0.0
        The half-width of the tube within which errors cost nothing, in the units of y.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        The cost of an error beyond the tube: its size, or its square.
    {linear}
    {n_jobs}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights of the features.
    intercept_ : ndarray of shape (1,)
        The constant, or 0.0 without `fit_intercept`.
    n_iter_ : int
        The number of iterations.

    Examples
    --------
    >>> from fastsmo import LinearSVR
    >>> LinearSVR(C=10).fit([[0], [1], [2]], [1, 2, 3]).predict([[3]]).round(2)
    array([4.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearSVM._parameter_constraints,
        "epsilon": NOT_NEGATIVE,
        "loss": [StrOptions({"epsilon_insensitive", "squared_epsilon_insensitive"})],
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: str | bool = "auto",
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @documented
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the model.

        {fit}
        """
        validation.check_parameters(self)
        self._check_dual("l2")
        with validation.all_or_nothing(self), Workers(self.n_jobs) as workers:
            X = validation.check_rows(self, X, reset=True)
            weights = validation.check_weights(sample_weight, X.shape[0])
            rows = np.flatnonzero(weights)
            y = validation.check_targets(self, y, len(weights), float)[rows]
            costs = self.C * weights[rows]
            terms = make_terms(y, costs, epsilon=self.epsilon, squared="squared" in self.loss)
            loss = partial(RowLoss, self._design(X, rows, workers), terms, costs)
            self._publish(self._solve([loss], minimise, workers))
            self.coef_ = self.coef_[0]
            warn_if_wide_tube(self, y)
        return self

    @documented
    def predict(self, X: Any) -> NDArray:
        """The predicted target of each row.

        {rows}
        ndarray of shape (n_samples,)
        """
        return self._in_batches(X, lambda scores: scores[0])
