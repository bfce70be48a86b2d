"""`partial_fit`: learning from batches, in memory that follows the model and not the stream."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if

from fastsmo._estimators import validation
from fastsmo._estimators.base import Classifier
from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._estimators.predictor import is_function
from fastsmo._estimators.warnings import warn_about
from fastsmo._matrix import Matrix, stack
from fastsmo._threads import Workers
from fastsmo._training.codings import Targets
from fastsmo._training.fit import fit
from fastsmo._training.model import Kept, Model
from fastsmo._training.streams import in_window, keep_rows
from fastsmo._training.warm_starts import WarmStart
from fastsmo.kernels import Kernel


def has_built_in_kernel(estimator: KernelSVM) -> bool:
    if estimator.kernel == "precomputed" or is_function(estimator.kernel):
        raise AttributeError("partial_fit needs a built-in kernel, as it keeps some of the rows")
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class Streaming(KernelSVM):
    """Each batch is trained together with the rows that were kept, from the last solution."""

    window: int | None = None

    @available_if(has_built_in_kernel)
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from one more batch of rows, after `fit` or earlier batches.

        The model keeps its support vectors and a bounded reserve, and forgets the other rows. It
        is exact for the rows that it kept, and so close to one fit on them all. ``gamma="scale"``
        follows all the rows so far, and `support_` counts rows from the start of the stream.
        With a `window`, it is the exact model of that many of the latest rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Any batch may lack classes.
        classes : array-like of shape (n_classes,), default=None
            All the labels to come. A classifier needs them with its first batch.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
            The updated estimator. A bad batch raises, and leaves it as it was.
        """
        self.check_parameters()
        with validation.all_or_nothing(self), Workers(self.n_jobs) as workers:
            earlier: Any = self._model if self.__sklearn_is_fitted__() else None
            if validation.has_columns(y) or (earlier and earlier.coding.n_outputs):
                raise ValueError("partial_fit takes only one column of y. Call fit.")
            X = validation.check_rows(self, X, reset=earlier is None)
            weights = validation.check_weights(sample_weight, n_rows := X.shape[0])
            if isinstance(self, Classifier):
                known = earlier and self.classes_
                classes, values = validation.check_batch_classes(self, y, n_rows, classes, known)
            else:
                values = self._targets(y, weights).values
            rows, n_seen, batch = Kept(values, weights, np.ones(n_rows), np.arange(n_rows)), 0, X
            if earlier:
                if earlier.kept is None:
                    raise ValueError(
                        "A compressed or imported model cannot learn any more, as it has kept no "
                        "rows. Call fit."
                    )
                n_seen = self.shape_fit_[0]
                X = stack([earlier.decision.vectors, earlier.reserve, X])
                rows = earlier.kept.join(rows._replace(positions=n_seen + rows.positions))
            places = np.arange(X.shape[0])
            if self.window:
                X, rows, places = in_window(X, rows, n_seen + n_rows - self.window)
                kernel = self._fitted_kernel(X)
            else:
                kernel = self._fitted_kernel(batch, earlier and self._earlier_kernel())
            start = earlier and WarmStart(
                places[: len(earlier.decision.support)],
                earlier.decision.coefficients,
                earlier.report.cost or 1.0,
            )
            targets = self._stream_targets(classes, rows.targets, rows.weights * rows.counts)
            model = fit(X, targets, replace(self._specification(workers), kernel=kernel), start)
            report = model.report._replace(training_shape=(n_seen + n_rows, X.shape[1]))
            self._adopt(keep_rows(replace(model, report=report), X, rows, True, self.window))
            warn_about(self, model, X, targets)
        return self

    def _earlier_kernel(self) -> Kernel:
        """Where gamma has only now become "scale", the kept rows stand in for all."""
        model: Any = self._model
        if self.kernel_.has_moments or not self._kernel().depends_on_rows:
            return self.kernel_
        return self._fitted_kernel(stack([model.decision.vectors, model.reserve]), self.kernel_)

    def _stream_targets(self, classes: Any, values: NDArray, weights: NDArray) -> Targets:
        if not isinstance(self, Classifier):
            return Targets(self._coding(), values, weights)
        coding = validation.class_coding(self, classes, values, weights, self._is_paired())
        return Targets(coding, values, weights)

    def _fit(self, X: Matrix, targets: Targets, workers: Workers) -> Model:
        """A plain `fit` keeps a reserve only where later batches could not do without it."""
        if targets.coding.n_outputs:
            return super()._fit(X, targets, workers)
        is_balanced = getattr(self, "class_weight", None) == "balanced"
        is_needed = is_balanced or hasattr(self, "nu") or getattr(self, "probability", False)
        rows = Kept(targets.values, targets.weights, np.ones(X.shape[0]), np.arange(X.shape[0]))
        return keep_rows(super()._fit(X, targets, workers), X, rows, is_needed, self.window)
