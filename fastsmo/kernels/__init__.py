"""Kernels as objects. Any estimator that takes a kernel's name takes one of these in its place."""

from typing import Any

from fastsmo.kernels._base import Constant, Kernel, Product, Sum
from fastsmo.kernels._distances import RBF, Chi2, Laplacian
from fastsmo.kernels._dot_products import DotProductKernel, Linear, Polynomial, Sigmoid
from fastsmo.kernels._given import Function, Precomputed  # noqa: F401
from fastsmo.kernels._multiple import Learned, Tasks
from fastsmo.kernels._overlaps import Cosine, Intersection, MinMax, Tanimoto

__all__ = [
    "RBF",
    "Chi2",
    "Constant",
    "Cosine",
    "DotProductKernel",
    "Intersection",
    "Kernel",
    "Laplacian",
    "Learned",
    "Linear",
    "MinMax",
    "Polynomial",
    "Product",
    "Sigmoid",
    "Sum",
    "Tanimoto",
    "Tasks",
]

CLASSES: dict[str, Any] = {name: globals()[name] for name in (*__all__, "Function", "Precomputed")}
BY_NAME: dict[str, Any] = {kind.name: kind for kind in CLASSES.values() if kind.name}

for _kind in CLASSES.values():
    _kind.__module__ = __name__  # which pickles name, wherever the class may move


def make_kernel(kernel: Any, **shape: Any) -> Kernel:
    """What an estimator's `kernel` stands for. A name takes its parameters from `shape`."""
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel):
        return Function(kernel)
    kind = BY_NAME[kernel]
    return kind(**{name: value for name, value in shape.items() if name in kind.shape_names})
