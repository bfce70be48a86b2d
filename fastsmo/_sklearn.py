"""All that fastsmo takes from scikit-learn's private names. No other module uses any."""

from functools import cache
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._validation import _enforce_prediction_order, _score
from sklearn.utils import _param_validation as checks
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import _check_method_params, _num_samples

split_fold, score_or_warn, to_all_classes = _safe_split, _score, _enforce_prediction_order
slice_params, count_rows = _check_method_params, _num_samples
Interval, StrOptions = checks.Interval, checks.StrOptions
validate_params = checks.validate_params


def take_items(items: Any, rows: Any) -> Any:
    if items is None or type(items) is np.ndarray:
        return items if items is None else items[rows]
    return _safe_indexing(items, rows)


def validated_like(original: Any) -> Any:
    """A decorator that checks a function's arguments as scikit-learn's `original` does."""
    constraints = original._skl_parameter_constraints  # noqa: SLF001 - they differ by version
    return validate_params(constraints, prefer_skip_nested_validation=False)


class Estimator(BaseEstimator):
    """Its `constraints` say which values each parameter may take."""

    constraints: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "constraints" in vars(cls):
            cls._parameter_constraints = cls.constraints

    @classmethod
    @cache  # reading the signature would be half the cost of a clone or a pickle
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()

    def check_parameters(self) -> None:
        """scikit-learn's own check is slower than a small fit, so it runs only to word an error."""
        rules = self._rules()
        for name, value in vars(self).items():
            if name in rules and not any(rule.is_satisfied_by(value) for rule in rules[name]):
                caller = type(self).__name__
                checks.validate_parameter_constraints(
                    self._parameter_constraints, {name: value}, caller
                )

    @classmethod
    @cache
    def _rules(cls) -> dict[str, list]:
        listed = cls._parameter_constraints.items()
        return {
            name: [*map(checks.make_constraint, own)]
            for name, own in listed
            if isinstance(own, list)
        }


class Search(BaseSearchCV, Estimator):
    """The steps of `GridSearchCV.fit` that are not about fitting."""

    constraints = BaseSearchCV._parameter_constraints  # noqa: SLF001 - they differ by version

    def _scorer_and_metric(self) -> tuple[Any, str]:
        scorer, metric = self._get_scorers()
        self.scorer_ = getattr(scorer, "_scorers", scorer)
        return scorer, metric

    def _route(self, X: Any, params: dict[str, Any]) -> Any:
        return self._get_routed_params_for_fit(slice_params(X, params))

    def _tabulate(self, candidates: list[dict], rows: list[dict]) -> dict[str, Any]:
        return self._format_results(candidates, self.n_splits_, rows)

    def _best_row(self, metric: str) -> int:
        return self._select_best_index(self.refit, metric, self.cv_results_)

    def _check_refit(self, scores: dict[str, float]) -> None:
        self._check_refit_for_multimetric(scores)
