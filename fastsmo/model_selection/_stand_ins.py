"""What a scorer gets in a fitted estimator's place, if it only predicts. Its X is the decisions."""

from typing import Any

from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from fastsmo._training.codings import Decisions


class _StandIn(BaseEstimator):
    def __init__(self, coding: Any) -> None:
        self.coding = coding

    def predict(self, X: NDArray) -> NDArray:
        return self.coding.predict(Decisions(X.T))


class StandInRegressor(RegressorMixin, _StandIn):
    pass


class StandInClassifier(ClassifierMixin, _StandIn):
    @property
    def classes_(self) -> NDArray:
        return self.coding.classes

    def decision_function(self, X: NDArray) -> NDArray:
        return self.coding.scores(Decisions(X.T))

    @available_if(lambda self: self.coding.has_probabilities)
    def predict_proba(self, X: NDArray) -> NDArray:
        return Decisions(X.T).probabilities(self.coding)
