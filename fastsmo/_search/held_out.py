"""A fold's held-out rows, scored from the search's own kernel matrix."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._models.machines import Machines
from fastsmo._models.model import KernelModel
from fastsmo._solvers.gram import Gram, StoredGram


@dataclass
class HeldOut:
    gram: Gram
    rows: NDArray

    def stand_in(self, svm: KernelSVM, machines: Machines) -> NDArray:
        """The machines' sums for these rows. `svm` is changed to take them as its X."""
        model, size = svm._model, len(machines.intercepts)
        columns, unchanged = np.arange(size), sp.eye_array(size, format="csr")
        parts = columns, columns, model.vectors, unchanged, model.intercept
        svm._model, svm.n_features_in_ = KernelModel(None, *parts, 0.0), size
        svm.__dict__.pop("feature_names_in_", None)
        return np.ascontiguousarray(self._sums(machines).T)

    def _sums(self, machines: Machines) -> NDArray:
        support, coefficients, starts = machines.support, machines.coefficients, machines.starts
        if isinstance(self.gram, StoredGram) and len(starts) > 2:
            shape = len(starts) - 1, len(self._columns)
            return sp.csr_array((coefficients, support, starts), shape) @ self._columns
        runs = [slice(*ends) for ends in pairwise(starts)]
        return np.array([self.gram.product(support[i], coefficients[i], self.rows) for i in runs])

    @cached_property
    def _columns(self) -> NDArray:
        """One gather serves all the machines, of all the candidates on a path."""
        assert isinstance(self.gram, StoredGram)
        return self.gram.matrix.take(self.rows, axis=1).astype(float, copy=False)
