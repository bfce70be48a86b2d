"""device="cuda", with NumPy in CuPy's place, and on a real GPU where there is one."""

import gc
import pickle
import subprocess
import sys
import weakref
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastsmo as f
from fastsmo._operators import device
from fastsmo._operators.gpu import import_cupy
from fastsmo._threads import Workers
from fastsmo.kernels import RBF, Cosine, Learned, Polynomial, Tasks, make_kernel
from fastsmo.kernels._device import on_device
from tests import samples

X, y = samples.blobs(1700, 6, 2)
X = np.abs(X).round(1) * (X > -1)
NAMES = "rbf poly sigmoid laplacian chi2 intersection tanimoto minmax cosine"
KERNELS = [*NAMES.split(), Tasks(shared=0.7) * RBF(columns=slice(1, None)) + 2 * Cosine() + 1]


class NumPyAsCuPy:
    """Notes the arrays that stay on its "device", and how many were alive at the last release."""

    asarray = staticmethod(np.array)

    def __init__(self, n_gpus=1, n_values=2**30):
        self.arrays, self.n_held, self.n_values = [], None, n_values
        self.cuda = SimpleNamespace(
            runtime=SimpleNamespace(getDeviceCount=lambda: n_gpus),
            Device=nullcontext,
            Stream=SimpleNamespace(null=nullcontext()),
            alloc_pinned_memory=bytearray,
        )

    def __getattr__(self, name):
        return getattr(np, name)

    def asnumpy(self, array, out):
        out[...] = array
        return out

    def empty(self, shape, dtype):
        if np.prod(shape) > self.n_values:
            raise MemoryError("Out of memory.")
        self.arrays.append(weakref.ref(array := np.empty(shape, dtype)))
        return array

    def fuse(self, function):
        return function

    def get_default_memory_pool(self):
        return self

    def free_all_blocks(self):
        self.n_held = sum(array() is not None for array in self.arrays)


@pytest.fixture
def fake(monkeypatch, eager_gpu):
    monkeypatch.setitem(sys.modules, "cupy", cupy := NumPyAsCuPy())
    return cupy


@pytest.fixture
def real(eager_gpu):
    try:
        return import_cupy()
    except (ImportError, RuntimeError):
        pytest.skip("needs CuPy and a real GPU")


@pytest.fixture(params=["fake", "real"])
def cupy(request, monkeypatch):
    for name, size in ("BLOCK_ENTRIES", 2**18), ("COPIED_ENTRIES", 2**17), ("MOST_ROWS", 700):
        monkeypatch.setattr(device, name, size)
    return request.getfixturevalue(request.param)


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def with_far_rows():
    X = samples.blobs(300, 5)[0]
    X[:40:2] += 1e7
    return X


ROWS = {
    "counts": X[:300],
    "wide": np.abs(samples.blobs(300, 900)[0]),
    "rare words": sp.random_array((300, 700), density=0.04, format="csr", random_state=0),
}
ROWS["rare words"] = sp.hstack([ROWS["rare words"], X[:300, :1]], format="csr")
CASES = [(kernel, rows) for kernel in KERNELS for rows in ROWS.values()]
CASES += [(kernel, with_far_rows()) for kernel in (RBF(gamma=0.3), Polynomial(coef0=1))]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("kernel", "rows"), CASES, ids=lambda own: str(getattr(own, "shape", own)))
def test_entries_are_within_their_bounds(cupy, kernel, rows, dtype):
    kernel, every = make_kernel(kernel).fitted(rows), np.arange(300)
    weights, exact = np.random.default_rng(0).normal(size=300), kernel(rows)
    with Workers(2) as workers:
        evaluator = on_device(kernel, "cuda").evaluator(rows).in_precision(dtype)
        assert isinstance(evaluator, device.DeviceEvaluator)
        operator = evaluator.operator(rows, workers)
        entries = operator.entries(every, every[::-1], workers)[:, ::-1]
        sums = operator.matvec(every, weights, every, workers)
    bound = 2 * np.outer(operator.row_error, operator.column_error) + 1e-18
    assert np.all(np.abs(entries - exact) <= bound)
    assert np.all(np.abs(sums - weights @ exact) <= np.sqrt(weights**2 @ bound**2) * 2)


def test_distances_far_from_the_origin_keep_their_digits(cupy):
    rows, every = with_far_rows(), np.arange(300)
    with Workers(2) as workers:
        operator = on_device(RBF(gamma=0.3), "cuda").evaluator(rows).operator(rows, workers)
        entries = operator.entries(every, every, workers)
    exact = np.exp(-0.3 * np.square(rows[:, None] - rows).sum(axis=2))
    assert_allclose(entries, exact, atol=1e-7)


@pytest.mark.parametrize("kernel", [*KERNELS, "linear", Learned([RBF(), Cosine()])], ids=str)
def test_every_kernel_gives_the_cpus_answer(cupy, kernel):
    options = {"kernel": kernel, "tol": 1e-7, "gamma": 0.01 if kernel == "sigmoid" else "scale"}
    gpu, cpu = (f.SVC(**options, device=own).fit(X, y) for own in ("cuda", "cpu"))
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


@pytest.mark.parametrize("cache_size", [1, 512])
@pytest.mark.parametrize("multiclass", ["ovo", "ovr", "dag"])
def test_many_classes_on_wide_rows(cupy, multiclass, cache_size):
    X, y = samples.blobs(3400, 100, 4, separation=3)
    model = f.SVC(multiclass=multiclass, cache_size=cache_size, device="cuda", n_jobs=3).fit(X, y)
    assert f.diagnose(model, X, y).kkt_gap <= model.tol
    assert_array_equal(model.dual_coef_, clone(model).fit(X, y).dual_coef_)
    assert_array_equal(model.predict(X), model.set_params(device="cpu").predict(X))


def test_folds(cupy):
    gpu, cpu = (
        f.SVMSearchCV(f.SVC(device=own, tol=1e-6), {"C": [1, 9]}).fit(X, y)
        for own in ("cuda", "cpu")
    )
    assert_allclose(gpu.cv_results_["mean_test_score"], cpu.cv_results_["mean_test_score"])


@pytest.mark.parametrize("variable", ["CUPY_TF32", "NVIDIA_TF32_OVERRIDE"])
def test_tf32_is_never_used(fake, monkeypatch, variable):
    evaluator = on_device(RBF(gamma=1.0), "cuda").evaluator(X)
    assert evaluator.in_precision(np.float32).dtype == np.float32
    monkeypatch.setenv(variable, "1")
    assert evaluator.in_precision(np.float32).dtype == np.float64


def jobs(model):
    yield lambda: model.fit(X, y)
    yield lambda: model.predict(X)
    yield lambda: f.model_selection.cross_val_score(model, X, y)


def test_memory_is_given_back(fake):
    gc.disable()
    try:
        for work in jobs(f.SVC(device="cuda", cache_size=0.1)):
            fake.arrays, fake.n_held = [], None
            work()
            assert fake.arrays
            assert fake.n_held == 0
    finally:
        gc.enable()


def test_the_cards_memory_is_given_back(real):
    pool = real.get_default_memory_pool()
    for work in jobs(f.SVC(device="cuda", cache_size=0.1)):
        work()
        assert pool.total_bytes() == 0


def test_a_full_card_is_named(real):
    pool, model = real.get_default_memory_pool(), f.SVC(device="cuda")
    pool.set_limit(2**20)
    try:
        with pytest.raises(MemoryError, match="does not fit on the GPU"):
            model.fit(*samples.blobs(5000, 100))
    finally:
        pool.set_limit(0)
    assert not hasattr(model, "support_")


@pytest.mark.parametrize(
    ("module", "error", "cause"),
    [
        (None, ImportError, "needs CuPy"),
        (NumPyAsCuPy(n_gpus=0), RuntimeError, "found no GPU"),
        (NumPyAsCuPy(n_values=1000), MemoryError, "does not fit on the GPU"),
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
