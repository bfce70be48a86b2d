"""LinearSVC, LinearSVR and l1_min_c."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from fastsmo._constraints import CONSTRAINTS, one_of
from fastsmo._docstrings import documented
from fastsmo._estimators import validation
from fastsmo._estimators.base import SVM, Classifier, Regressor
from fastsmo._estimators.probabilities import ProbabilisticClassifier
from fastsmo._matrix import Matrix, as_dense
from fastsmo._sklearn import validate_params
from fastsmo._solvers.linear.loss import Stopping
from fastsmo._threads import Workers
from fastsmo._training.codings import Classes, Targets
from fastsmo._training.linear import LinearSpecification
from fastsmo._training.model import LinearDecision, Model, Report

# The values of `dual` that scikit-learn accepts for each penalty and loss.
DUALS = {
    ("l2", "hinge"): (True,),
    ("l2", "squared_hinge"): (True, False),
    ("l1", "squared_hinge"): (False,),
    ("l2", "epsilon_insensitive"): (True,),
    ("l2", "squared_epsilon_insensitive"): (True, False),
}


@dataclass(eq=False, repr=False, kw_only=True)
class LinearSVM(SVM):
    """Its public attributes are its model, so that users may change them."""

    C: float = 1.0
    dual: str | bool = "auto"
    tol: float = 1e-4
    fit_intercept: bool = True
    intercept_scaling: float = 1.0
    random_state: int | np.random.RandomState | None = None
    max_iter: int = 1000
    warm_start: bool = False

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix, which saves memory when most weights are zero.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        self.coef_: Any = validation.public_sparse(self.coef_.reshape(-1, self.n_features_in_))
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        self.coef_ = as_dense(self.coef_)
        if isinstance(self, Regressor) and len(self.coef_) == 1:
            self.coef_ = self.coef_.ravel()
        return self

    def _specification(self, workers: Workers) -> LinearSpecification:
        penalty = getattr(self, "penalty", "l2")
        is_joint = getattr(self, "multi_class", "ovr") != "ovr"
        accepted = DUALS.get((penalty, self.loss), ())
        if not is_joint and (not accepted or self.dual not in ("auto", *accepted)):
            remedy = 'Use dual="auto".' if accepted else 'The L1 penalty needs "squared_hinge".'
            raise ValueError(
                f"Unsupported set of arguments: penalty={penalty!r}, loss={self.loss!r}, "
                f"dual={self.dual!r}. {remedy}"
            )
        return LinearSpecification(
            self.C,
            Stopping(float(self.tol), int(self.max_iter)),
            workers,
            self._title(),
            epsilon=getattr(self, "epsilon", None),
            is_squared="squared" in self.loss and not is_joint,
            is_l1=penalty == "l1" and not is_joint,
            is_joint=is_joint,
            bias=self.intercept_scaling * self.fit_intercept,
            random=self._random(),
            keeps_duals=self.warm_start,
        )

    def _fit(self, X: Matrix, targets: Targets, workers: Workers) -> Model:
        start = self._fitted_model() if self.warm_start and self.__sklearn_is_fitted__() else None
        return next(self._specification(workers).path(X, targets, [self.C], start))

    def _adopt(self, model: Model) -> None:
        coef, self.intercept_ = model.decision.coef, model.decision.intercept
        self._model, self.n_iter_ = replace(model, decision=None), model.report.n_iter
        if isinstance(self, Classifier):
            self.classes_ = model.coding.public_classes
        if isinstance(coef, np.ndarray):
            self.coef_ = coef if isinstance(self, Classifier) or len(coef) > 1 else coef[0]
        else:
            self.coef_ = validation.public_sparse(coef)

    def _fitted_model(self) -> Model:
        coef = self.coef_ if self.coef_.ndim == 2 else self.coef_[None]
        model = vars(self).get("_model")
        coding, classes = model and model.coding, getattr(self, "classes_", 0)
        if np.ndim(classes) and not (coding and (coding.n_outputs or classes is coding.classes)):
            coding = _with_classes(coding, np.asarray(classes))
        report = Report(getattr(self, "n_iter_", None), duals=model and model.report.duals)
        return Model(LinearDecision(coef, self.intercept_), self._coding(coding), report)


def _with_classes(coding: Classes | None, classes: NDArray) -> Classes:
    """The coding for `classes_` that a user has set."""
    if coding and coding.n_classes == len(classes):
        return replace(coding, classes=classes)
    ones = np.ones(len(classes))
    return Classes.kind(len(classes), is_paired=False).of(classes, ones, ones)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class LinearSVC(ProbabilisticClassifier, LinearSVM):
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
    {probability}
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

    penalty: str = field(default="l2", kw_only=False)
    multi_class: str = "ovr"
    constraints = CONSTRAINTS | {"loss": one_of("hinge", "squared_hinge")}
    loss: str = field(default="squared_hinge", kw_only=False)
    verbose: int = 0


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class LinearSVR(Regressor, LinearSVM):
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

    epsilon: float = 0.0
    loss: str = "epsilon_insensitive"
    verbose: int = 0
    constraints = CONSTRAINTS | {
        "loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive")
    }


@validate_params(
    CONSTRAINTS | {"loss": one_of("squared_hinge", "log")}, prefer_skip_nested_validation=True
)
def l1_min_c(
    X: Any,
    y: ArrayLike,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """The C up to which a classifier with an L1 penalty has only zero weights.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    loss : {"squared_hinge", "log"}, default="squared_hinge"
        That of `LinearSVC`, or of logistic regression.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1.0
        Both as the classifier will have them.

    Returns
    -------
    float
        Useful values of C lie above this.
    """
    X, y = check_array(X, accept_sparse="csr", dtype=float), column_or_1d(y)
    check_consistent_length(X, y)
    classes, labels = validation.find_classes(np.asarray(y))
    signs = np.where(labels == np.arange(len(classes))[:, None], 1.0, -1.0)
    # A weight leaves zero once C × the loss's slope at zero × |Σ sign x| reaches 1.
    pull = np.abs(signs @ X).max()
    pull = max(pull, fit_intercept * intercept_scaling * np.abs(signs.sum(axis=1)).max())
    if pull == 0:
        raise ValueError("Ill-posed l1_min_c calculation: no C gives this data a non-zero weight.")
    return float(1 / (pull * (2.0 if loss == "squared_hinge" else 0.5)))
