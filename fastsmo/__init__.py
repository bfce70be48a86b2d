"""Fast, exact support vector machines: a drop-in for `sklearn.svm`, compiled by Numba."""

from fastsmo import io, kernels, model_selection, plots
from fastsmo._estimators.exact import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from fastsmo._estimators.linear import LinearSVC, LinearSVR, l1_min_c
from fastsmo._estimators.nystroem import NystroemSVC, NystroemSVR
from fastsmo._inspection.compression import compress
from fastsmo.diagnostics import diagnose
from fastsmo.io import load, save
from fastsmo.model_selection import SVMSearchCV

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
    "compress",
    "diagnose",
    "io",
    "kernels",
    "l1_min_c",
    "load",
    "model_selection",
    "plots",
    "save",
]

# A pickle names its class by module, and must not depend on where in the package that lives.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
