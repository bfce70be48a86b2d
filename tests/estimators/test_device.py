"""device="cuda", with NumPy in CuPy's place, and on a real GPU where there is one."""

import gc
import pickle
import subprocess
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastsmo as f
from fastsmo._operators import device
from fastsmo.kernels import RBF, Cosine, Learned, Tasks
from tests import samples

X, y = samples.blobs(400, 6, 3)
X = np.abs(X).round(1) * (X > -1)
NAMES = "rbf poly sigmoid laplacian chi2 intersection tanimoto minmax cosine linear"
KERNELS = [*NAMES.split(), Tasks(shared=0.7) * RBF(columns=slice(1, None)) + 2 * Cosine()]


class NumPyAsCuPy:
    """Notes the arrays that stay on its "device", and which were alive at the last release."""

    asarray = asnumpy = staticmethod(np.array)

    def __init__(self, n_gpus=1, n_bytes=2**33):
        runtime, card = (
            SimpleNamespace(getDeviceCount=lambda: n_gpus),
            SimpleNamespace(mem_info=[n_bytes]),
        )
        self.cuda, self.arrays, self.n_held = (
            SimpleNamespace(runtime=runtime, Device=lambda: card),
            [],
            None,
        )

    def empty(self, *arguments):
        self.arrays.append(weakref.ref(array := np.empty(*arguments)))
        return array

    def get_default_memory_pool(self):
        return self

    def free_bytes(self):
        return 0

    def free_all_blocks(self):
        self.n_held = sum(array() is not None for array in self.arrays)


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cupy := NumPyAsCuPy())
    monkeypatch.setattr(device, "BLOCK_ENTRIES", 2**16)
    return cupy


@pytest.fixture(params=["NumPy", "GPU"])
def cupy(request):
    if request.param == "NumPy":
        return request.getfixturevalue("fake")
    try:
        return device.import_cupy()
    except (ImportError, RuntimeError):
        pytest.skip("needs CuPy and a real GPU")


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("kernel", [*KERNELS, Learned([RBF(), Cosine()])], ids=str)
def test_every_kernel_gives_the_cpus_answer(cupy, kernel):
    gpu, cpu = (f.SVC(kernel=kernel, tol=1e-7, device=own).fit(X, y) for own in ("cuda", "cpu"))
    assert gpu.kkt_gap_.max() <= 1e-7
    assert_allclose(values(gpu, X), values(cpu, X), atol=1e-4)


@pytest.mark.parametrize("hold", [np.float32, sp.csr_array, lambda X: X + 1e6])
@pytest.mark.parametrize(
    "model", [f.SVC(probability=True), f.NuSVC(), f.SVR(), f.NuSVR(), f.OneClassSVM()]
)
def test_large_problems_are_certified_and_repeat(cupy, model, hold):
    X, y = samples.blobs(1700, 4)
    model = clone(model).set_params(gamma=0.3, cache_size=1, device="cuda").fit(hold(X), y)
    assert f.diagnose(model, hold(X), y).kkt_gap <= model.tol
    assert_array_equal(model.dual_coef_.sum(), clone(model).fit(hold(X), y).dual_coef_.sum())
    on_gpu = values(model, hold(X))
    assert_allclose(on_gpu, values(model.set_params(device="cpu"), hold(X)), atol=model.tol / 4)


def test_folds(cupy):
    gpu, cpu = (
        f.SVMSearchCV(f.SVC(device=own, tol=1e-6), {"C": [1, 9]}).fit(X, y)
        for own in ("cuda", "cpu")
    )
    assert_allclose(gpu.cv_results_["mean_test_score"], cpu.cv_results_["mean_test_score"])


def test_memory_is_given_back(fake):
    model = f.SVC(device="cuda", cache_size=0.1)
    gc.disable()
    try:
        for work in (
            lambda: model.fit(*samples.blobs(1700, 6)),
            lambda: model.predict(X),
            lambda: f.model_selection.cross_val_score(model, X, y),
        ):
            fake.arrays, fake.n_held = [], None
            work()
            assert fake.arrays
            assert fake.n_held == 0
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("module", "error", "cause"),
    [
        (None, ImportError, "needs CuPy"),
        (NumPyAsCuPy(n_gpus=0), RuntimeError, "found no GPU"),
        (NumPyAsCuPy(n_bytes=10**6), MemoryError, "GB on the GPU"),
    ],
)
def test_what_is_missing_is_named(fake, monkeypatch, module, error, cause):
    model = pickle.loads(pickle.dumps(f.SVC(device="cuda").fit(X, y)))
    expected = model.predict(X)
    monkeypatch.setitem(sys.modules, "cupy", module)
    with pytest.raises(error, match=cause):
        model.fit(X[:, :2], y)
    assert_array_equal(model.predict(X[: 99 if error is MemoryError else None])[:99], expected[:99])


def test_optional_libraries_are_not_imported():
    code = "import fastsmo, sys; assert not {'cupy', 'onnx', 'skl2onnx', 'skops'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
