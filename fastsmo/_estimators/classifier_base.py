"""What SVC and NuSVC share: classes, their binary machines, and probabilities."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastsmo._estimators.constraints import (
    CLASS_WEIGHT,
)
from fastsmo._estimators.docstrings import documented
from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._estimators.validation import check_classes
from fastsmo._models import multiclass
from fastsmo._models.calibration import Calibration
from fastsmo._models.copies import find_originals
from fastsmo._models.machines import Machines
from fastsmo._models.matches import Matches, Sides
from fastsmo._models.model import KernelModel
from fastsmo._models.probability import probabilities
from fastsmo._models.tasks import Tasks
from fastsmo._solvers.gram import Gram
from fastsmo._solvers.matrix import Matrix
from fastsmo._solvers.stack import Stack
from fastsmo._solvers.workers import Workers

DAG_ENTRIES_PER_NODE = 10**6  # under this, visiting a node costs more than the entries it skips


def _has_probabilities(estimator: "KernelClassifier") -> bool:
    if not estimator.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class KernelClassifier(ClassifierMixin, KernelSVM):
    """A subclass says which problem two sides of rows make."""

    probability: bool
    class_weight: dict | str | None
    decision_function_shape: str
    break_ties: bool
    multiclass: str
    random_state: int | np.random.RandomState | None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelSVM._parameter_constraints,
        "probability": ["boolean"],
        "class_weight": CLASS_WEIGHT,
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "multiclass": [StrOptions({"ovo", "ovr", "dag"})],
        "random_state": ["random_state"],
    }

    @documented
    def decision_function(self, X: Any) -> NDArray:
        """Signed distances from the decision boundaries, in margins.

        {rows}
        ndarray
            With two classes, shape (n_samples,), and positive for ``classes_[1]``. With more, a
            column for each class, or for each pair if ``decision_function_shape="ovo"``.
        """
        return self._in_batches(X, self._scores)

    @documented
    def predict(self, X: Any) -> NDArray:
        """The class of each row.

        {rows}
        ndarray of shape (n_samples,)
        """
        if self.break_ties and self.decision_function_shape == "ovo":
            check_is_fitted(self)
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self._in_batches(X, lambda rows, workers: self.classes_[self._labels(rows, workers)])

    @available_if(_has_probabilities)
    @documented
    def predict_proba(self, X: Any) -> NDArray:
        """The probability of each class. Needs ``probability=True``.

        {rows}
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        check_is_fitted(self)
        if len(self.probA_) == 0:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False. Fit again."
            )
        return self._in_batches(X, self._probabilities)

    @available_if(_has_probabilities)
    @documented
    def predict_log_proba(self, X: Any) -> NDArray:
        """The logarithm of `predict_proba`.

        {rows}
        ndarray of shape (n_samples, n_classes)
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @abstractmethod
    def _problems(self, rows: Sides, weights: NDArray, by_class: NDArray) -> Stack:
        """The weights are given for all training rows."""

    def _learn_targets(self, y: Any, weights: NDArray) -> NDArray:
        self.classes_, labels, self.class_weight_ = check_classes(self, y, weights)
        return labels

    def _tasks(self, targets: NDArray, weights: NDArray) -> Tasks:
        self._paired = self.multiclass != "ovr" or len(self.classes_) == 2
        by_class = self.class_weight_[targets]
        matches = Matches(targets, weights * by_class, len(self.classes_), paired=self._paired)
        self._live = matches.counts > 0
        return Tasks(
            matches.sizes,
            matches.walkovers,
            lambda span: self._problems(matches.sides(span), weights, by_class),
        )

    def _calibration(self, gram: Gram, targets: NDArray, weights: NDArray) -> Calibration | None:
        if not self.probability:
            return None
        weights = weights * (self.class_weight_[targets] > 0)
        origin: Any = getattr(gram, "origin", gram)
        X = gram.matrix if origin is None else origin.X  # type: ignore[attr-defined]
        originals = find_originals(X, np.flatnonzero(weights), is_kernel=origin is None)
        return Calibration.of(
            targets, weights, originals, check_random_state(self.random_state or 0)
        )

    def _dual_coef(self, model: KernelModel) -> NDArray:
        if self._paired and len(self.classes_) > 2:
            return multiclass.to_dual_coef(model.coefficients, model.labels, len(self.classes_))
        return super()._dual_coef(model)

    def _report(self, machines: Machines) -> None:
        super()._report(machines)
        sigmoids = machines.sigmoids[: None if self.probability else 0]
        # Probabilities follow the real frequencies, so their argmax would undo the class weights.
        self._by_probability = bool(np.ptp(self.class_weight_) <= 1e-9 * self.class_weight_.max())
        self.probA_, self.probB_ = (sigmoids * self._libsvm_signs()).T.copy()

    def _libsvm_signs(self) -> NDArray:
        """Between a logit's slope and offset, and LIBSVM's A and B for the pair's first class."""
        return np.array([-1.0, 1.0 if len(self.classes_) == 2 else -1.0])

    def _sigmoids(self) -> NDArray:
        """Each machine's slope and offset."""
        return np.column_stack([self.probA_, self.probB_]) * self._libsvm_signs()

    def _predicts_by_probability(self) -> bool:
        return bool(self.probability and len(self.probA_) and self._by_probability)

    def _tie_bonus(self) -> NDArray:
        """Less than a vote for each class. An imported model breaks ties in its file's order."""
        order = getattr(self, "_label_order", np.arange(len(self.classes_)))
        return -np.argsort(order) / len(order)

    def _scores(self, X: Matrix, workers: Workers) -> NDArray:
        values, n_classes = self._model_for(X).decide(X, workers), len(self.classes_)
        if n_classes > 2 and self._paired and self.decision_function_shape == "ovr":
            values = multiclass.class_scores(values, n_classes)
        return multiclass.by_class(values)

    def _probabilities(self, X: Matrix, workers: Workers) -> NDArray:
        return probabilities(
            self._model_for(X).decide(X, workers),
            self._sigmoids(),
            self._live,
            self._paired,
            workers,
        )

    def _labels(self, X: Matrix, workers: Workers) -> NDArray:
        n_classes = len(self.classes_)
        if self._predicts_by_probability():
            return self._probabilities(X, workers).argmax(axis=1)
        if n_classes <= 2:  # an imported model may have one class, and then a value of zero
            return multiclass.best_of_rest(self._model_for(X).decide(X, workers, signs_only=True))
        if self._paired and self.multiclass == "dag":
            return multiclass.walk_dag(self._pair_decider(X, workers), X.shape[0], n_classes)
        if self.break_ties or not self._paired:
            return self._scores(X, workers).argmax(axis=1)
        values = self._model_for(X).decide(X, workers, signs_only=True)
        return (multiclass.votes(values > 0, n_classes).T + self._tie_bonus()).argmax(axis=1)

    def _pair_decider(self, X: Matrix, workers: Workers) -> Callable[[NDArray], NDArray]:
        model, rows = self._model_for(X), np.arange(X.shape[0])
        entries_per_node = len(rows) * len(model.support) / len(model.intercept)
        if model.kernel and not model.is_linear and entries_per_node > DAG_ENTRIES_PER_NODE:
            return lambda pairs: model.decide_chosen(X, pairs, workers)
        values = model.decide(X, workers, signs_only=True)
        return lambda pairs: values[pairs, rows]
