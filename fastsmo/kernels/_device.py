"""A fitted kernel whose values come from a GPU."""

from dataclasses import dataclass

from fastsmo._matrix import Matrix
from fastsmo._operators.computed import Evaluator
from fastsmo._operators.device import DeviceEvaluator
from fastsmo._operators.gpu import import_cupy
from fastsmo._planner import suits_device
from fastsmo.kernels._base import Kernel


@dataclass(eq=False, repr=False)
class _OnDevice(Kernel):
    kernel: Kernel

    def evaluator(self, X: Matrix) -> Evaluator:
        host = self.kernel.evaluator(X)
        return DeviceEvaluator(host, X.shape[1]) if suits_device(X) else host

    def overflow_error(self) -> ValueError:
        return self.kernel.overflow_error()


def on_device(kernel: Kernel, device: str) -> Kernel:
    """The linear kernel goes by way of its weights, and a given one has nothing to compute."""
    if device == "cpu":
        return kernel
    import_cupy()
    return _OnDevice(kernel) if kernel.has_vectors and not kernel.is_linear else kernel
