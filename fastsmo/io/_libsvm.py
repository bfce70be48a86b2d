"""LIBSVM's model files: a header of keys and values, then a line for each support vector.

The file lists its classes in an order of its own. That order decides which class of a pair is
positive, and who wins a tied vote.
"""

import numpy as np
from numpy.typing import NDArray

from fastsmo._estimators.classifiers import SVC, NuSVC
from fastsmo._estimators.outliers import OneClassSVM
from fastsmo._estimators.regressors import SVR, NuSVR
from fastsmo._models.multiclass import class_pairs, pair_index

# Both are in the order of svm-train's numbers.
TYPES: dict[str, type] = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}
KERNELS = {"linear": "linear", "polynomial": "poly", "rbf": "rbf", "sigmoid": "sigmoid"}
SHAPE_KEYS = {
    "linear": (),
    "poly": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
}


def file_pairs(order: NDArray) -> tuple[NDArray, NDArray]:
    """For each of the file's pairs: the model's machine, and the sign between their values."""
    first, second = (order[side] for side in class_pairs(len(order)))
    machines = pair_index(np.minimum(first, second), np.maximum(first, second), len(order))
    return machines, np.where((first < second) == (len(order) > 2), 1.0, -1.0)
