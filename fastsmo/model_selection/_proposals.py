"""The candidates of a search without a grid: coarse around the data's own scale, then fine."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from fastsmo._estimators.base import Classifier, Regressor, rows_for, targets_for
from fastsmo._sklearn import take_items
from fastsmo._solvers.spread import median_and_spread
from fastsmo.kernels import make_kernel
from fastsmo.model_selection._study import Study, last_step, prefix_of

COSTS = (0.1, 1.0, 10.0, 100.0)  # times the targets' spread
GAMMAS = (1 / 16, 1 / 4, 1.0, 4.0)  # times the natural gamma
NUS = (0.9, 0.5, 0.2, 0.07)  # times the largest that is feasible
FINE_STEPS = {"C": 10**0.5, "gamma": 2.0, "nu": 1.5}  # about half of each coarse step
DEFAULT_EPSILON = 0.1
FINE_ROUNDS = 3  # each moves on from the best so far, so the search can leave the coarse range


class Proposals:
    def __init__(self, study: Study) -> None:
        model, (train, _, y) = clone(study.estimator), study.folds[0]
        self.svm: Any = last_step(model)
        self.prefix = prefix_of(model)
        if not isinstance(self.svm, Classifier | Regressor):
            name = f"{type(self.svm).__module__}.{type(self.svm).__name__}"
            raise ValueError(f"SVMSearchCV needs a param_grid for {name}.")
        X, y = take_items(study.X, train), take_items(y, train)
        # Any kernel but scikit-learn's four is the user's choice, and stays.
        self.gamma, self.kernel = None, getattr(self.svm, "kernel", None)
        self.is_usual = self.kernel in ("rbf", "linear", "poly", "sigmoid", None)
        if self.is_usual or self.kernel in ("laplacian", "chi2"):
            if isinstance(model, Pipeline) and len(model) > 1:
                X = model[:-1].fit_transform(X, y)
            kernel: Any = make_kernel("rbf" if self.is_usual else self.kernel)
            self.gamma = kernel.suggest_gamma(rows_for(self.svm, X, reset=True))
        parts = targets_for(self.svm, y, np.ones(len(train))).parts()
        columns = [part.values[part.weights > 0] for part in parts]
        self.cost, self.largest_nu = 1.0, 1.0
        self.fixed: dict[str, list] = {}
        if isinstance(self.svm, Classifier):
            counts = (own[own > 0] for own in map(np.bincount, columns))
            self.largest_nu = min(2 * own.min() / (own.min() + own.max()) for own in counts)
        else:
            self.cost = min(median_and_spread(column)[1] for column in columns)
            epsilon = getattr(self.svm, "epsilon", 0)
            if epsilon == DEFAULT_EPSILON or epsilon > self.cost / 2:
                self.fixed = {"epsilon": [DEFAULT_EPSILON * self.cost]}

    def coarse(self) -> list[dict[str, Any]]:
        def strengths(scale: float) -> dict[str, list]:
            if hasattr(self.svm, "C"):
                unit = 1.0 if "squared" in getattr(self.svm, "loss", "") else self.cost
                return {"C": [cost * unit * scale for cost in COSTS]} | self.fixed
            return {"nu": [nu * self.largest_nu for nu in NUS]}

        if self.gamma is None:
            return self._candidates([strengths(1.0)])
        if self.kernel is None:
            return self._candidates([strengths(self.gamma)])
        gammas = {"gamma": [gamma * self.gamma for gamma in GAMMAS]}
        if not self.is_usual:
            return self._candidates([gammas | strengths(1.0)])
        rbf = {"kernel": ["rbf"]} | gammas
        # The linear kernel's values are about 1 / gamma, so its C is smaller by as much.
        return self._candidates(
            [rbf | strengths(1.0), {"kernel": ["linear"]} | strengths(self.gamma)]
        )

    def around(self, best: dict[str, Any]) -> list[dict[str, Any]]:
        grid = {name.removeprefix(self.prefix): [value] for name, value in best.items()}
        for name in grid.keys() & FINE_STEPS.keys():
            values = [grid[name][0] * FINE_STEPS[name] ** power for power in (-1, 0, 1)]
            grid[name] = [
                v for v in values if name != "nu" or v <= max(NUS) * self.largest_nu * 1.01
            ]
        return self._candidates([grid])

    def _candidates(self, grids: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [
            {self.prefix + name: _rounded(value) for name, value in params.items()}
            for params in ParameterGrid(grids)
        ]


def is_tried(candidate: dict[str, Any], tried: list[dict[str, Any]]) -> bool:
    """Whether a candidate is one of `tried`, but for rounding."""

    def alike(first: Any, second: Any) -> bool:
        return first == second or (isinstance(first, float) and abs(first / second - 1) < 0.1)

    return any(
        other.keys() == candidate.keys() and all(alike(candidate[n], other[n]) for n in other)
        for other in tried
    )


def _rounded(value: Any) -> Any:
    return value if isinstance(value, str) else float(f"{value:.2g}")
