"""What is asked of many fits, and where each ends: with a score, or with an error."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import process_routing

from fastsmo._estimators.validation import has_columns
from fastsmo._progress import Progress
from fastsmo._sklearn import score_or_warn, slice_params, take_items
from fastsmo._threads import Workers

Item = TypeVar("Item")
ALONG_PATH = ("C", "nu")  # candidates that differ only in these seed each other


class Fold(NamedTuple):
    train: NDArray
    test: NDArray
    y: Any  # of all the rows. A permutation has its own.

    @classmethod
    def of(cls, split: Iterable, y: Any) -> "Fold":
        train, test = (
            np.flatnonzero(own) if own.dtype == bool else own for own in map(np.asarray, split)
        )
        return cls(train, test, y)


@dataclass
class Trial:
    """One candidate on one fold, and what came of it."""

    params: dict[str, Any]  # the same object for all of a candidate's trials
    fold: int
    test_scores: Any = None
    train_scores: Any = None
    fit_time: float = 0.0
    score_time: float = 0.0
    error: str | None = None
    converged: bool = True


@dataclass(frozen=True)
class Study:
    """What all trials have in common. It travels to other processes."""

    estimator: Any
    X: Any
    folds: list[Fold]
    scorer: Any  # takes a model, rows, targets and `score_params`
    scorer_only_predicts: bool  # it looks at neither the rows nor the fitted attributes
    n_jobs: int | None
    fit_params: dict[str, Any] = field(default_factory=dict)
    score_params: dict[str, Any] = field(default_factory=dict)
    error_score: float | str = "raise"
    scores_training: bool = False

    def scored_rows(self, fold: int) -> list[NDArray]:
        """The test rows, and then any training rows."""
        return [self.folds[fold].test, self.folds[fold].train][: 1 + self.scores_training]

    def weights_for(self, model: Any) -> tuple[bool, Any]:
        """Whether the only fit parameter, if any, is the SVM's `sample_weight`; and its value."""
        given = {name: value for name, value in self.fit_params.items() if value is not None}
        if isinstance(model, Pipeline) and get_config()["enable_metadata_routing"]:
            routed = process_routing(model, "fit", **given)
            steps = [name for name, step in model.steps[:-1] if step not in (None, "passthrough")]
            if any(any(routed[name].values()) for name in steps):
                return False, None
            given = dict(routed[model.steps[-1][0]]["fit"])
        else:
            given = {name.removeprefix(prefix_of(model)): value for name, value in given.items()}
        weights = given.pop("sample_weight", None)
        return not given, weights

    def sliced(self, params: dict[str, Any], rows: NDArray) -> dict[str, Any]:
        return slice_params(self.X, params, rows) if params else {}

    def model_for(self, params: dict[str, Any]) -> Any:
        return clone(self.estimator).set_params(**clone(params, safe=False))


def with_error_score(scorer: Any, error_score: float | str) -> Callable:
    """`scorer` as a study takes it. Where it fails, it warns and gives `error_score`."""
    return partial(_score, scorer, error_score)


def _score(scorer: Any, error_score: float | str, model: Any, X: Any, y: Any, params: dict) -> Any:
    return score_or_warn(model, X, y, scorer, params, error_score)


def splitter_for(cv: Any, y: Any, is_classifier: bool) -> Any:
    """Several columns are not stratified, and may hold NaN."""
    return check_cv(cv, y, classifier=is_classifier and not has_columns(y))


def only_predicts(scoring: Any) -> bool:
    """Whether all of these scorers are scikit-learn's own, or the estimator's."""
    listed = scoring.values() if isinstance(scoring, dict) else scoring
    if not isinstance(scoring, dict | list | tuple | set):
        listed = [scoring]
    return all(isinstance(one, str | None) for one in listed)


def last_step(model: Any) -> Any:
    return model[-1] if isinstance(model, Pipeline) else model


def prefix_of(model: Any) -> str:
    """What comes before the names of the last step's parameters."""
    return f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def identity(params: dict[str, Any], without: Sequence[str] = ()) -> Hashable:
    """Equal for equal settings. Objects equal only themselves, and 1 is not 1.0."""
    return tuple(
        (name, type(value).__name__, _hashable(value))
        for name, value in sorted(params.items())
        if name.rpartition("__")[2] not in without
    )


@dataclass(frozen=True)
class TrialRecorder:
    study: Study
    workers: Workers
    progress: Progress

    def attempt(
        self, trials: Iterable[Trial], work: Callable[..., Item], *given: Any
    ) -> Item | None:
        """A failure is noted in the trials that it leaves without a score, and the others go on."""
        try:
            return work(*given)
        except Exception as error:
            self.workers.check()
            if self.study.error_score == "raise":
                raise
            for trial in trials:
                if trial.test_scores is None and trial.error is None:
                    trial.error = f"{type(error).__name__}: {error}"
                    self.progress.finish()
            return None

    def score(self, trial: Trial, model: Any, inputs: Sequence[Any]) -> None:
        """`inputs` are what the model takes for the study's `scored_rows`."""
        study, y = self.study, self.study.folds[trial.fold].y
        scores = (
            study.scorer(model, X, take_items(y, rows), study.sliced(study.score_params, rows))
            for X, rows in zip(inputs, study.scored_rows(trial.fold), strict=True)
        )
        start, trial.test_scores = time.perf_counter(), next(scores)
        trial.score_time += time.perf_counter() - start
        trial.train_scores = next(scores, None)
        self.progress.finish()


def _hashable(value: Any) -> Hashable:
    return value if isinstance(value, str | int | float | None) else id(value)
