"""StructuredSVM, and the course of a fit that it shares with SequenceSVC."""

import pickle
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastsmo._constraints import CONSTRAINTS
from fastsmo._docstrings import documented
from fastsmo._estimators.validation import all_or_nothing, check_weights
from fastsmo._matrix import read_only
from fastsmo._progress import Progress
from fastsmo._sklearn import Estimator, HasMethods
from fastsmo._solvers.linear.loss import Stopping
from fastsmo._solvers.structured import Answers, StructuredSolver
from fastsmo._threads import Workers
from fastsmo._training.structures import StructureDecoder


@dataclass(eq=False, repr=False, kw_only=True)
class StructuredBase(Estimator):
    tol: float = 0.01
    max_iter: int = 1000
    warm_start: bool = False
    verbose: bool = False
    constraints = CONSTRAINTS

    def _solve(
        self, decoder: Any, weights: NDArray, data: Any, guess: Any, workers: Workers
    ) -> NDArray:
        """The answers of the last fit are a start only if it had the same `data`."""
        key, costs = None, self.C * weights
        with suppress(pickle.PicklingError, TypeError, AttributeError):
            key = joblib.hash(data) if self.warm_start else None
        last_key, answers = self.__dict__.pop("_answers", (None, None))
        is_same = key is not None and key == last_key
        answers = answers.with_costs(costs) if is_same else Answers.of_truth(costs)
        solver = StructuredSolver(decoder, answers, workers)
        if self.warm_start and not is_same and np.shape(guess) == (decoder.width,):
            solver.add_answers(guess)
        with Progress(bool(self.verbose), type(self).__name__, None, "pass") as bar:
            goal = Stopping(float(self.tol), int(self.max_iter))
            outcome = solver.solve(goal, lambda gap: bar.finish(1, gap))
        _, self.objective_, self.duality_gap_, self.n_iter_, answers = outcome
        if key:
            self._answers = key, answers
        if outcome.gap > self.tol:
            warnings.warn(
                f"{type(self).__name__} failed to converge in max_iter={self.max_iter} passes: its "
                f"duality gap is {outcome.gap:.2g}, for tol={self.tol}. Raise max_iter, lower C, "
                "or scale the features.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return outcome.weights

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_answers"}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        self.__dict__.update(stored)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.target_tags.required = False, True
        return tags


def as_items(items: Any) -> list:
    """A data frame gives its rows, and not the names of its columns."""
    return list(items.to_numpy() if hasattr(items, "columns") else items)


def check_examples(X: Any, y: Any) -> tuple[list, list]:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    X, y = as_items(X), as_items(y)
    if not 0 < len(X) == len(y):
        raise ValueError(
            f"X has {len(X)} examples and y has {len(y)}. They need as many, and not 0."
        )
    return X, y


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class StructuredSVM(StructuredBase):
    """An SVM that predicts any structure that you can decode, such as a path in a tree.

    Parameters
    ----------
    structure : object
        It has three methods. ``features(x, y)`` gives a vector, dense or sparse. ``loss(y, other)``
        says how bad it is to answer `other`. ``decode(x, w, y=None)`` gives the answer with the
        highest ``w @ features(x, answer)``, to which a given y adds ``loss(y, answer)``.
    {structured}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights w.
    {structured_fit}
    """

    structure: Any = field(kw_only=False)
    C: float = field(default=1.0, kw_only=False)
    constraints = CONSTRAINTS | {"structure": [HasMethods(["features", "loss", "decode"])]}

    def fit(self, X: Sequence, y: Sequence, sample_weight: ArrayLike | None = None) -> Self:
        """Train the model.

        Parameters
        ----------
        X, y : sequences of the same length
            Anything that the structure takes.
        sample_weight : array-like of shape (n_examples,), default=None
            Scales each example's cost.

        Returns
        -------
        self
        """
        self.check_parameters()
        with all_or_nothing(self):
            X, y = check_examples(X, y)
            weights, guess = check_weights(sample_weight, len(X)), getattr(self, "coef_", None)
            decoder = StructureDecoder(self.structure, X, y)
            self.coef_ = self._solve(decoder, weights, (self.structure, X, y), guess, Workers())
        return self

    def predict(self, X: Sequence) -> list:
        """The best answer for each item of X."""
        check_is_fitted(self)
        return [self.structure.decode(x, read_only(self.coef_)) for x in as_items(X)]

    def score(self, X: Sequence, y: Sequence, sample_weight: ArrayLike | None = None) -> float:
        """Minus the mean loss of the predictions, so that higher is better."""
        X, y = check_examples(X, y)
        losses = [*map(self.structure.loss, y, self.predict(X))]
        return -float(np.average(losses, weights=check_weights(sample_weight, len(X))))
