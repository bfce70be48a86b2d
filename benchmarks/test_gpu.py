"""A GPU beside all the cores of the same machine, with transfers counted."""

import numpy as np
import pytest

import fastsmo
from benchmarks import real
from benchmarks.conftest import best_time
from fastsmo._operators.gpu import import_cupy
from tests import samples


@pytest.fixture(autouse=True)
def _gpu():
    try:
        import_cupy()
    except (ImportError, RuntimeError):
        pytest.skip("needs CuPy and a real GPU")


@pytest.mark.parametrize("name", ["fashion", "generated"])
def test_gpu(request, race, target, name):
    if name == "fashion":
        X, y, rows, _ = real.load(request.getfixturevalue("folder"), name, 66_000)
    else:
        (X, y), rows = samples.blobs(500_000, 54, separation=3), samples.blobs(50_000, 54)[0]
    gpu, cpu = (fastsmo.SVC(device=device) for device in ("cuda", "cpu"))
    ratio = race(f"{name} on a GPU: fit", lambda: gpu.fit(X, y), CPU=lambda: cpu.fit(X, y))
    target(f"{name}: fit on a GPU", ratio, "x", at_least=4)
    ratio = best_time(lambda: cpu.predict(rows)) / best_time(lambda: gpu.predict(rows))
    target(f"{name}: predict on a GPU", ratio, "x", at_least=5)
    assert np.mean(gpu.predict(rows) == cpu.predict(rows)) > 0.999
