import json
import pickle
import pickletools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastsmo
from fastsmo import SVC, SVMSearchCV, load, save
from fastsmo._estimators.state import FORMAT
from tests import naive
from tests.io import zoo

FORMATS = Path(__file__).parents[1] / "formats"


def rewrite(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    change(arrays)
    with open(path, "wb") as file:
        np.savez(file, **arrays)


@pytest.fixture
def path(tmp_path):
    save(zoo.fitted("sparse"), tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.filterwarnings("error", "ignore:epsilon")
@pytest.mark.parametrize("name", zoo.NAMES)
def test_files_and_pickles_hold_the_whole_model(name, path):
    model = zoo.fitted(name)
    save(model, path)
    for copy in load(path), pickle.loads(pickle.dumps(model)):
        assert_equal(zoo.answers(copy, zoo.rows(name)), zoo.answers(model, zoo.rows(name)))
        ours, theirs = (vars(m[-1] if isinstance(m, Pipeline) else m) for m in (copy, model))
        assert ours.keys() - {"_training_items"} == theirs.keys() - {"_training_items"}
        for key in (key for key in theirs if key.endswith("_")):
            assert type(ours[key]) is type(theirs[key])
            assert_array_equal(
                *(getattr(v, "toarray", lambda v=v: v)() for v in (ours[key], theirs[key]))
            )


def test_a_loaded_model_goes_on_learning(path):
    model = SVC().partial_fit(zoo.TRAIN, zoo.y, range(4))
    save(model, path)
    values = [
        m.partial_fit(zoo.ROWS, np.arange(60) % 4).decision_function(zoo.X)
        for m in (load(path), model)
    ]
    assert_array_equal(*values)


def test_a_precomputed_kernel_is_saved_and_a_function_only_pickled(path):
    gram = zoo.TRAIN @ zoo.TRAIN.T
    save(model := SVC(kernel="precomputed").fit(gram, zoo.y), path)
    assert_array_equal(load(path).predict(gram), model.predict(gram))
    with pytest.raises(ValueError, match="kernel function cannot be saved"):
        save(model := SVC(kernel=np.inner).fit(zoo.TRAIN, zoo.y), path)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(zoo.ROWS), model.predict(zoo.ROWS))


def test_pickles_name_only_public_classes():
    models = [*map(zoo.fitted, zoo.NAMES), SVMSearchCV(SVC(), {"C": [1]}).fit(zoo.TRAIN, zoo.y)]
    words = {
        word for _, word, _ in pickletools.genops(pickle.dumps(models)) if isinstance(word, str)
    }
    assert {word for word in words if "fastsmo" in word} == {"fastsmo", "fastsmo.kernels"}


@pytest.mark.parametrize(
    "stored",
    sorted(FORMATS.glob("[0-9]/*.[fp]*")),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_every_earlier_format_opens(stored):
    model = load(stored) if stored.suffix == ".fastsmo" else pickle.loads(stored.read_bytes())
    expected = json.loads((stored.parent / "answers.json").read_text())
    for method, values in zoo.answers(model, expected["rows"]).items():
        wanted = expected[stored.stem][method]
        if values.dtype == object:
            assert_array_equal(values, wanted)
        else:
            assert_allclose(values, wanted, atol=1e-9)


def test_every_estimator_has_a_stored_sample():
    classes = {name for name in fastsmo.__all__ if name[0].isupper()} - {
        "SVMSearchCV",
        "StructuredSVM",
    }
    for suffix in "fastsmo", "pickle":
        assert classes <= {path.stem for path in FORMATS.glob(f"{FORMAT}/*.{suffix}")}


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (SVC(), "not fitted"),
        (make_pipeline(FunctionTransformer(lambda X: X), SVC()), "FunctionTransformer"),
        (SVMSearchCV(SVC(), {"C": [1]}), "best_estimator_"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(model, cause, path):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=cause):
        save(model if cause == "not fitted" else model.fit(zoo.TRAIN, zoo.y), path)
    assert path.read_bytes() == before


def test_a_save_that_dies_halfway_leaves_the_old_file(path, monkeypatch):
    def dying(file, **_):
        file.write(b"half")
        file.flush()
        assert path.read_bytes() == before  # as a kill would find it
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", dying)
    with pytest.raises(OSError, match="No space"):
        save(zoo.fitted("SVC"), path)
    assert [(file, file.read_bytes()) for file in path.parent.iterdir()] == [(path, before)]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_the_next_save_clears_the_draft_of_one_that_was_killed(path):
    code = f"""
import os, numpy, fastsmo
numpy.savez = lambda *_, **__: os.kill(os.getpid(), 9)
fastsmo.save(fastsmo.load({str(path)!r}), {str(path)!r})
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=FORMATS.parents[1]).returncode == -9
    assert len(list(path.parent.iterdir())) == 2
    save(load(path), path)
    assert list(path.parent.iterdir()) == [path]


def test_saves_to_one_path_take_turns(path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: save(zoo.fitted("SVC"), path), range(24)))
    assert list(path.parent.iterdir()) == [path]
    assert_array_equal(load(path).predict(zoo.ROWS), zoo.fitted("SVC").predict(zoo.ROWS))


def test_truncated_foreign_and_newer_files(path):
    whole = path.read_bytes()
    for length in 0, 3, 100, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            load(path)
    path.write_bytes(pickle.dumps(zoo.fitted("SVC")))
    with pytest.raises(ValueError, match="not a fastsmo model"):
        load(path)
    path.write_bytes(whole)
    rewrite(path, lambda arrays: arrays.update(header=np.frombuffer(b'{"format": 99}', np.uint8)))
    with pytest.raises(ValueError, match="newer"):
        load(path)


def test_an_object_array_is_never_unpickled(path):
    rewrite(path, lambda arrays: arrays.update(array0=np.array([{}], object)))
    with pytest.raises(ValueError, match="damaged"):
        load(path)


@pytest.mark.parametrize("name", ["sparse", "probabilities", "standard", "LinearSVC"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda a: a.ravel()[1:],
        lambda a: a * np.nan,
        lambda a: np.full(a.shape, 10**6),
        lambda a: a.astype(str),
        None,
    ],
)
def test_any_damaged_array_is_refused_or_harmless(name, damage, path):
    save(zoo.fitted(name), path)
    whole, refusals = path.read_bytes(), []
    with np.load(path) as archive:
        keys = archive.files
    for key in keys:
        path.write_bytes(whole)
        rewrite(path, lambda a, key=key: a.update({key: damage(a[key])}) if damage else a.pop(key))
        try:
            model = load(path)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert np.isfinite(naive.dense(model.decision_function(zoo.ROWS))).all()
    assert any("inconsistent" in refusal for refusal in refusals)
