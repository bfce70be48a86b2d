"""What the five exact kernel estimators share, and what the two classifiers do."""

from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from fastsmo._constraints import CONSTRAINTS, MINUS_ONE_OR_MORE, one_of
from fastsmo._estimators.base import Classifier, model_of
from fastsmo._estimators.predictor import KernelPredictor
from fastsmo._estimators.probabilities import ProbabilisticClassifier
from fastsmo._matrix import Matrix
from fastsmo._operators.gpu import import_cupy
from fastsmo._planner import DEVICE_ROWS
from fastsmo._solvers.decomposition import Settings
from fastsmo._solvers.formulations import Formulation
from fastsmo._threads import Workers
from fastsmo._training.codings import LabelRule, Targets
from fastsmo._training.fit import Specification, fit
from fastsmo._training.model import Model
from fastsmo._training.warm_starts import WarmStart
from fastsmo.kernels import BY_NAME


@dataclass(eq=False, repr=False, kw_only=True)
class KernelSVM(KernelPredictor):
    tol: float = 1e-3
    shrinking: bool = True
    cache_size: float = 512
    max_iter: int = -1
    warm_start: bool = False
    device: str = "cpu"
    constraints = CONSTRAINTS | {
        "kernel": [*one_of(*BY_NAME), callable],
        "max_iter": MINUS_ONE_OR_MORE,
    }

    @abstractmethod
    def _formulation(self) -> Formulation: ...

    def _specification(self, workers: Workers) -> Specification:
        limits = float(self.tol), int(self.max_iter), bool(self.shrinking), self.cache_size * 2**20
        settings = Settings(*limits, workers=workers)
        return Specification(
            self._kernel(),
            self._formulation(),
            settings,
            self._random(),
            self._title(),
            self.device,
        )

    def _fit(self, X: Matrix, targets: Targets, workers: Workers) -> Model:
        start, spec = None, replace(self._specification(workers), kernel=self._fitted_kernel(X))
        if self.warm_start and self.__sklearn_is_fitted__():
            decision, cost = self._model.decision, self._model.report.cost
            start = WarmStart(decision.support, decision.coefficients, cost or 1.0)
        return fit(X, targets, spec, start)

    def _predictor(self, model: Model, n_rows: int) -> Model:
        """A model from a GPU predicts on the CPU wherever there is none."""
        if self.device != "cpu" and n_rows >= DEVICE_ROWS:
            with suppress(ImportError, RuntimeError):
                import_cupy()
                return replace(model, decision=model.decision.on_gpu)
        return model


@dataclass(eq=False, repr=False, kw_only=True)
class KernelClassifier(ProbabilisticClassifier, KernelSVM):
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    multiclass: str = "ovo"

    def predict(self, X: Any) -> NDArray:
        if self.break_ties and self.decision_function_shape == "ovo":
            model_of(self)
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return super().predict(X)

    predict.__doc__ = Classifier.predict.__doc__

    def _is_paired(self) -> bool:
        return self.multiclass != "ovr"

    def _rule(self) -> LabelRule:
        choices = self.multiclass == "dag", self.decision_function_shape == "ovo"
        return LabelRule(bool(self.probability), self.break_ties, *choices)
