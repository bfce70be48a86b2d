"""Kernels as objects. Any estimator that takes a kernel's name takes one of these in its place."""

from typing import Any

from fastsmo.kernels._base import Kernel, TiledKernel
from fastsmo.kernels._distances import RBF
from fastsmo.kernels._dot_products import DotProductKernel, Linear, Polynomial, Sigmoid
from fastsmo.kernels._given import Function, Precomputed

__all__ = ["RBF", "DotProductKernel", "Kernel", "Linear", "Polynomial", "Sigmoid"]

BY_NAME: dict[str, Any] = {
    kind.name: kind for kind in (Linear, Polynomial, RBF, Sigmoid, Precomputed)
}
CLASSES: dict[str, Any] = {kind.__name__: kind for kind in (*BY_NAME.values(), Function)}

for _kind in Kernel, TiledKernel, DotProductKernel, *CLASSES.values():
    _kind.__module__ = __name__  # which pickles name, wherever the class may move


def make_kernel(kernel: Any, **shape: Any) -> Kernel:
    """What an estimator's `kernel` stands for. A name takes its parameters from `shape`."""
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel):
        return Function(kernel)
    kind = BY_NAME[kernel]
    return kind(**{name: value for name, value in shape.items() if name in kind.shape_names})
