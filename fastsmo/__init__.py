"""Fast, exact support vector machines: a drop-in for `sklearn.svm`, compiled by Numba."""

from fastsmo._estimators.classifiers import SVC, NuSVC
from fastsmo._estimators.linear import LinearSVC, LinearSVR, l1_min_c
from fastsmo._estimators.nystroem import NystroemSVC, NystroemSVR
from fastsmo._estimators.outliers import OneClassSVM
from fastsmo._estimators.regressors import SVR, NuSVR
from fastsmo._search.search_cv import SVMSearchCV

__version__ = "0.1.0"
__all__ = [
    "SVC",
    "SVR",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "NystroemSVC",
    "NystroemSVR",
    "OneClassSVM",
    "SVMSearchCV",
    "l1_min_c",
]
