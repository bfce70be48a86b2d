import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastsmo import SVC
from fastsmo.io import to_onnx
from tests.io import zoo


@pytest.mark.parametrize("name", zoo.NAMES)
def test_onnxruntime_gives_the_same_answers(name):
    model = zoo.fitted(name)
    X = np.random.default_rng(0).normal(0, 1.5, (400, 4)).astype(np.float32)
    exported = to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    outputs = onnxruntime.InferenceSession(exported.SerializeToString()).run(None, {"X": X})
    expected = zoo.answers(model, zoo.rows(name, X.astype(float))).values()
    for actual, wanted in zip(outputs, expected, strict=True):
        if actual.dtype == np.float32:
            assert_allclose(actual, wanted, rtol=1e-6, atol=1e-6)
        else:
            assert_array_equal(actual, wanted)


def test_a_precomputed_kernel_is_refused():
    with pytest.raises(ValueError, match="precomputed"):
        to_onnx(SVC(kernel="precomputed").fit(np.eye(2), [0, 1]))
