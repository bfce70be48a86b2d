"""What a scorer gets in a fitted estimator's place, if it only predicts. Its X is the decisions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from fastsmo._estimators.scores import Accuracy, RSquared
from fastsmo._training.codings import Decisions


class _StandIn(BaseEstimator):
    def __init__(self, coding: Any) -> None:
        self.coding = coding

    def predict(self, X: NDArray) -> NDArray:
        return self.coding.predict(Decisions(X.T))


class _Regressor(RSquared, _StandIn):
    pass


class _Classifier(Accuracy, _StandIn):
    @property
    def classes_(self) -> NDArray:
        return self.coding.public_classes

    def decision_function(self, X: NDArray) -> NDArray:
        return self.coding.scores(Decisions(X.T))

    @available_if(lambda self: self.coding.has_probabilities)
    def predict_proba(self, X: NDArray) -> NDArray:
        return Decisions(X.T).probabilities(self.coding)

    @available_if(lambda self: self.coding.has_probabilities)
    def predict_log_proba(self, X: NDArray) -> NDArray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


def stand_in(coding: Any) -> _StandIn:
    return (_Regressor if coding.is_regression else _Classifier)(coding)
