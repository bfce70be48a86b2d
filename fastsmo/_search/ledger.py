"""Where each trial ends: with a score, or with the error that kept it from one."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from sklearn.utils import _safe_indexing

from fastsmo._models.progress import Progress
from fastsmo._search.study import Item, Study, Trial, last_step
from fastsmo._solvers.workers import Workers


@dataclass(frozen=True)
class Ledger:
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
        trial.test_scores = study.scorer(model, X, _safe_indexing(study.y, test), **given)
        trial.score_time += time.perf_counter() - start
        trial.converged = not getattr(last_step(model), "fit_status_", 0)
        self.progress.finish()
