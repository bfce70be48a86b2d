"""Valid files, changed at random. Each is refused with a `ValueError`, or works."""

import json
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_equal

from fastsmo import load, save
from fastsmo.io import read_libsvm_model, write_libsvm_model
from tests import samples
from tests.io import zoo

WORDS = [
    "",
    "0",
    "-1",
    "1",
    "3",
    "nan",
    "inf",
    "1e308",
    "2000000000",
    "200000000",
    "9" * 30,
    "x",
    "SV",
]
VALUES = [None, 0, -1, 2**40, 1e308, "x", [], {"array": "header"}, {"float": "nan"}, True]


def mutated(data, random):
    data, at = bytearray(data), random.integers(len(data))
    if (kind := random.integers(8)) < 5:
        data[at] ^= 1 << random.integers(8)
    else:
        data[at : at + random.integers(1, 40)] = random.bytes(random.integers(40) * (kind == 7))
    return bytes(data)


def works_or_is_refused(read, path):
    try:
        model = read(path)
    except ValueError:
        return 0
    with suppress(ValueError):  # its rows may now be of another width, or overflow
        for method, answer in zoo.answers(model, zoo.ROWS[:20]).items():
            assert len(answer) == 20
            assert method == "predict" or np.isfinite(answer).all()
    return 1


@pytest.mark.parametrize("name", ["probabilities", "sparse", "standard", "LinearSVC", "streamed"])
def test_a_damaged_archive_is_refused_or_the_same(name, tmp_path):
    save(model := zoo.fitted(name), path := tmp_path / "model")
    whole = path.read_bytes()
    random = np.random.default_rng(0)
    expected = zoo.answers(model, zoo.ROWS)

    def run():
        for _ in range(300):
            path.write_bytes(mutated(whole, random))
            with suppress(ValueError):
                assert_equal(zoo.answers(load(path), zoo.ROWS), expected)

    assert samples.peak_megabytes(run, warm_up=False) < 20


def test_a_flipped_bit_in_a_large_arrays_shape_is_noticed(tmp_path):
    X, y = samples.blobs(3000)
    save(zoo.f.SVC().partial_fit(X, y, [0, 1]), path := tmp_path / "model")
    whole = path.read_bytes()
    for at in (at + 10 for at in range(len(whole)) if whole.startswith(b"'shape': (", at)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(ValueError, match="damaged"):
            load(path)


def test_an_archive_cannot_ask_for_more_memory_than_it_takes(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "model", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.npy", bytes(10**7))
    with pytest.raises(ValueError, match="compressed"):
        load(path)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "name", ["probabilities", "far origin", "standard", "NystroemSVR", "LinearSVC"]
)
def test_any_value_in_the_header_may_be_wrong(name, tmp_path):
    save(zoo.fitted(name), path := tmp_path / "model")
    with np.load(path) as archive:
        arrays, random = dict(archive), np.random.default_rng(0)
    text, n_loaded = arrays["header"].tobytes(), 0
    for _ in range(150):
        header = parent = json.loads(text)
        while True:
            keys = list(parent) if isinstance(parent, dict) else range(len(parent))
            child = parent[key := keys[random.integers(len(keys))]]
            if not (child and isinstance(child, dict | list)) or random.random() < 0.05:
                break
            parent = child
        parent[key] = VALUES[random.integers(len(VALUES))]
        with open(path, "wb") as file:
            np.savez(file, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), "u1")})
        n_loaded += works_or_is_refused(load, path)
    assert n_loaded < 100


@pytest.mark.filterwarnings("ignore:.*cut short")
@pytest.mark.parametrize("name", ["probabilities", "two probabilities", "NuSVR", "OneClassSVM"])
def test_a_damaged_libsvm_model_is_refused_or_works(name, tmp_path):
    write_libsvm_model(zoo.fitted(name), path := tmp_path / "model")
    whole, random, n_loaded = path.read_bytes(), np.random.default_rng(0), []
    works_or_is_refused(read_libsvm_model, path)

    def run():
        for turn in range(400):
            lines = [line.replace(":", " : ").split() for line in whole.decode().splitlines()]
            words = lines[random.integers(14)]
            words[random.integers(len(words))] = random.choice(WORDS)
            text = "".join(" ".join(words).replace(" : ", ":") + "\n" for words in lines)
            path.write_bytes(text.encode() if turn % 4 else mutated(whole, random))
            n_loaded.append(works_or_is_refused(read_libsvm_model, path))

    assert samples.peak_megabytes(run, warm_up=False) < 100
    assert 20 < sum(n_loaded) < 380
