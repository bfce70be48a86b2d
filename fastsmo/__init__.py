"""Fast, exact support vector machines: a drop-in for `sklearn.svm`, compiled by Numba."""

from fastsmo._estimators.classifiers import SVC, NuSVC
from fastsmo._estimators.outliers import OneClassSVM
from fastsmo._estimators.regressors import SVR, NuSVR

__version__ = "0.1.0"
__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]
