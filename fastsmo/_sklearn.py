"""All that fastsmo takes from scikit-learn's private names. No other module uses any."""

import importlib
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
Interval, StrOptions, HasMethods = checks.Interval, checks.StrOptions, checks.HasMethods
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


def svm_class(name: str) -> type:
    """scikit-learn's own, whatever has been patched over it."""
    return getattr(importlib.import_module("sklearn.svm._classes"), name)


# What scikit-learn's kernel models hold only in private.
HIDDEN = {"gamma": "_gamma", "prob_a": "_probA", "prob_b": "_probB", "items": "_BaseLibSVM__Xfit"}


def hidden_state(model: Any) -> dict[str, Any]:
    return {name: vars(model).get(attribute) for name, attribute in HIDDEN.items()}


def set_hidden_state(model: Any, n_support: Any, **hidden: Any) -> None:
    """Completes a kernel model whose public attributes are set."""
    sign = -1.0 if len(getattr(model, "classes_", ())) == 2 else 1.0  # LIBSVM's is the other
    vars(model).update(
        {HIDDEN[name]: value for name, value in hidden.items() if value is not None},
        _dual_coef_=sign * model.dual_coef_,
        _intercept_=sign * model.intercept_,
        _n_support=np.resize(n_support, max(2, len(n_support))),
        _sparse=not isinstance(model.support_vectors_, np.ndarray),
        _effective_probability=len(hidden["prob_a"]) > 0,
        _num_iter=np.atleast_1d(model.n_iter_),
    )
