"""A fold's held-out rows, scored from the search's own kernel matrix."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._models.machines import Machines
from fastsmo._models.model import KernelModel
from fastsmo._search.matrices import Shared
from fastsmo._solvers.tiling import weights_of


def sums_of(path: Sequence[Machines], gram: Shared, rows: NDArray) -> list:
    """(rows, machines) for each fit. They have most vectors in common, so one pass serves all."""
    every = Machines.join(path)
    is_used = np.bincount(every.support) > 0
    support, positions = np.flatnonzero(is_used), (is_used.cumsum() - 1)[every.support]
    shape = len(every.intercepts), len(support)
    weights = sp.csr_array((every.coefficients, positions, every.starts), shape).sorted_indices()
    sums = gram.products(support, weights_of(weights), rows)
    return [own.T.copy() for own in np.split(sums, len(path))]


def take_sums(svm: KernelSVM, machines: Machines) -> None:
    """Makes `svm` a fitted model that takes its machines' sums as its X, and can only predict."""
    size, no_vectors = len(machines.intercepts), np.zeros((0, 0))
    columns = np.arange(size)
    unchanged = sp.csr_array((np.ones(size), columns, np.arange(size + 1)), (size, size))
    svm._model = KernelModel(
        None, columns, columns, no_vectors, unchanged, machines.intercepts, 0.0
    )
    svm._report(machines)
    svm.n_features_in_ = size
    svm.__dict__.pop("feature_names_in_", None)
