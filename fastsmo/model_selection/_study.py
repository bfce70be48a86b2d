"""What a search asks of its fits, and where each ends: with a score, or with an error."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import process_routing

from fastsmo._progress import Progress
from fastsmo._sklearn import slice_params, take_items
from fastsmo._threads import Workers

Item = TypeVar("Item")
ALONG_PATH = ("C", "nu")  # candidates that differ only in these seed each other


@dataclass
class Trial:
    """One candidate on one fold, and what came of it."""

    params: dict[str, Any]
    fold: int
    test_scores: Any = None
    fit_time: float = 0.0
    score_time: float = 0.0
    error: str | None = None
    converged: bool = True

    @property
    def path(self) -> Hashable:
        return self.fold, identity(self.params, without=ALONG_PATH)


@dataclass(frozen=True)
class Study:
    """What all trials have in common. It travels to other processes."""

    estimator: Any
    X: Any
    y: Any
    fit_params: dict[str, Any]
    folds: list[tuple[NDArray, NDArray]]
    scorer: Callable[..., Any]
    score_params: dict[str, Any]
    scorer_only_predicts: bool  # it looks at neither the rows nor the fitted attributes
    n_jobs: int | None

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
            for trial in trials:
                if trial.test_scores is None and trial.error is None:
                    trial.error = f"{type(error).__name__}: {error}"
                    self.progress.finish()
            return None

    def score(self, trial: Trial, model: Any, X: Any) -> None:
        study, start, test = self.study, time.perf_counter(), self.study.folds[trial.fold][1]
        given = study.sliced(study.score_params, test)
        trial.test_scores = study.scorer(model, X, take_items(study.y, test), **given)
        trial.score_time += time.perf_counter() - start
        self.progress.finish()


def _hashable(value: Any) -> Hashable:
    return value if isinstance(value, str | int | float | None) else id(value)
