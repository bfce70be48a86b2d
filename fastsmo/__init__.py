"""Fast, exact support vector machines: a drop-in for `sklearn.svm`, compiled by Numba."""

from fastsmo import io, kernels, model_selection, plots
from fastsmo._estimators.exact import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from fastsmo._estimators.linear import LinearSVC, LinearSVR, l1_min_c
from fastsmo._estimators.nystroem import NystroemSVC, NystroemSVR
from fastsmo._estimators.sequences import SequenceSVC
from fastsmo._estimators.structured import StructuredSVM
from fastsmo._inspection.compression import compress
from fastsmo.diagnostics import diagnose
from fastsmo.io import load, save
from fastsmo.io._sklearn_models import from_sklearn, patch_sklearn, to_sklearn, unpatch_sklearn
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
    "SequenceSVC",
    "StructuredSVM",
    "compress",
    "diagnose",
    "from_sklearn",
    "io",
    "kernels",
    "l1_min_c",
    "load",
    "model_selection",
    "patch_sklearn",
    "plots",
    "save",
    "to_sklearn",
    "unpatch_sklearn",
]

# A pickle names its class by module, and must not depend on where in the package that lives.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
