"""Model files and the command line, against LIBSVM's own tools."""

import bz2
import gzip
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file, load_digits

from fastsmo import SVC, load, save
from fastsmo.cli import main
from fastsmo.io import read_libsvm_model, write_libsvm_model
from tests import samples
from tests.io import zoo

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-train"), reason="needs libsvm-tools")
X, y = samples.blobs(700, 4, 4)
LABELS = {
    "four": np.array([7, -2, 30, 1])[y],
    "signs": np.where(y % 2 == y[0] % 2, -1, 1),
    "two": np.where(y % 2 == y[0] % 2, 2, 5),
    "numbers": X[:, 0] + y,
}
RUNS = [
    ("four", ""),
    ("four", "-t 0 -c 0.5 -w-2 3 -w30 0.5"),
    ("four", "-t 1 -d 2 -r 1 -h 0"),
    ("four", "-s 1 -n 0.8"),
    ("four", "-b 1"),
    ("signs", "-t 3 -g 0.02 -r -1e-1"),
    ("signs", "-b 1"),
    ("two", "-b 1 -s 1 -n 0.9"),
    ("signs", "-s 2 -n 0.2"),
    ("numbers", "-s 3 -p 0.3 -m 5"),
    ("numbers", "-s 4 -t 0"),
]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_data(labels="four", test=X[200:]):
    dump_svmlight_file(X[:200], LABELS[labels][:200], "train", zero_based=False)
    dump_svmlight_file(test, LABELS[labels][200:], "test", zero_based=False)


def libsvm(command):
    return subprocess.check_output(command.split(), text=True)


def read_output(name):
    lines = Path(name).read_text().splitlines()
    header = lines.pop(0) if lines[0].startswith("labels") else ""
    return header, np.loadtxt(lines, ndmin=2)


def assert_same_output(first, second):
    (header, ours), (expected, theirs) = read_output(first), read_output(second)
    assert header == expected
    assert_allclose(ours[:, 1:], theirs[:, 1:], atol=1e-4 if ours.shape[1] == 3 else 5e-3)
    is_clear = np.ptp(np.sort(np.c_[ours[:, 1:], np.zeros(len(ours))])[:, -2:], axis=1) > 0.01
    rows = is_clear if ours.shape[1] > 3 else slice(None)
    assert_allclose(ours[rows, 0], theirs[rows, 0], atol=1e-9)


@needs_libsvm
@pytest.mark.parametrize(("labels", "options"), RUNS)
def test_either_side_reads_the_others_models(labels, options, capsys):
    write_data(labels)
    libsvm(f"svm-train -q -e 1e-6 {options} train theirs")
    assert main(f"train -q -e 1e-6 {options} train".split()) == 0
    votes = {}
    for model in "theirs", "train.model":
        for flags in ["-b 1", ""] if "-b" in options else [""]:
            printed = libsvm(f"svm-predict {flags} test {model} expected")
            assert main(f"predict {flags} test {model} output".split()) == 0
            assert_same_output("output", "expected")
            line = capsys.readouterr().out
            assert flags or printed.endswith(line)
        votes[model] = read_output("output")[1]
    assert np.mean(np.abs(votes["theirs"] - votes["train.model"]) < 1e-3) > 0.995
    listed = [[line for line in Path(m).read_text().splitlines() if "label" in line] for m in votes]
    assert listed[0] == listed[1]


@needs_libsvm
@pytest.mark.parametrize(
    "name",
    [
        "SVC",
        "pairs",
        "two probabilities",
        "SVR",
        "flat",
        "NuSVR",
        "OneClassSVM",
        "NystroemSVR",
        "compressed",
    ],
)
def test_models_from_python(name):
    model = zoo.fitted(name)
    write_libsvm_model(model, "model")
    dump_svmlight_file(zoo.ROWS, np.zeros(60), "test", zero_based=False)
    libsvm(f"svm-predict -b {int('prob' in name)} test model output")
    assert_allclose(read_output("output")[1][:, 0], model.predict(zoo.ROWS), atol=1e-6)
    back = read_libsvm_model("model").set_params(
        **{k: v for k, v in model.get_params().items() if "shape" in k}
    )
    for actual, wanted in zip(
        *(zoo.answers(m, zoo.ROWS).values() for m in (back, model)), strict=True
    ):
        assert_allclose(actual, wanted, atol=1e-9)


@needs_libsvm
@pytest.mark.parametrize("test", [X[200:, :2], np.c_[X[200:], X[200:, :2]]])
def test_a_test_file_of_another_width(test):
    write_data("numbers", test)
    main(["train", "-s", "3", "train"])
    main(["predict", "test", "train.model", "output"])
    libsvm("svm-predict test train.model expected")
    assert_same_output("output", "expected")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("words", "labels"),
        ("ovr", "one-vs-rest"),
        ("dag", "DAG"),
        ("standard", "scaler"),
        ("LinearSVR", "linear estimator"),
        ("silent class", "no weight"),
    ],
)
def test_what_the_format_cannot_hold(name, cause):
    with pytest.raises(ValueError, match=f"cannot hold.*{cause}"):
        write_libsvm_model(zoo.fitted(name), "model")
    assert not Path("model").exists()


def test_a_feature_count_may_be_given():
    write_libsvm_model(model := SVC().fit(np.c_[X, 0 * y], y), "model")
    back = read_libsvm_model("model", zero_based=False)
    before = pickle.dumps(back)
    assert_array_equal(back.predict(np.c_[X, y]), model.predict(np.c_[X, y]))
    assert (back.n_features_in_, pickle.dumps(back)) == (4, before)
    with pytest.raises(ValueError, match="expecting 5 features"):
        read_libsvm_model("model", 5, zero_based=False).predict(X)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: text.replace(" 4:", " 2000000000:"), "the limit is 268435456"),
        (lambda text: text.replace(" 4:0.", " 4:0,"), r"line \d+"),
        (lambda text: text[:30], "truncated|unknown|lacks"),
        (lambda text: "colour red\n" + text, "unknown header key"),
        (lambda text: text.replace("rbf", "precomputed"), "not supported"),
        (lambda text: text.replace("gamma", "coef0"), "lacks 'gamma'"),
        (lambda text: text.replace("gamma", "gamma 1"), "not a valid"),
        (lambda text: text.replace("rho", "rho 1"), "each pair"),
        (lambda text: text.replace("nr_sv ", "nr_sv 1"), "do not fit"),
        (lambda text: text.replace(" 1:", " 1:nan 0:", 1), "not a valid"),
    ],
)
def test_damaged_models(change, cause):
    write_libsvm_model(zoo.fitted("SVC"), "model")
    Path("model").write_text(change(Path("model").read_text()))
    with pytest.raises(ValueError, match=f"^model: .*({cause})"):
        read_libsvm_model("model")


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  \n\n"),
        lambda text: text.replace("\n1 ", "\n+1 ").replace("\n-1 ", "\n-1.0\t"),
        lambda text: "\ufeff" + text.rstrip(),
    ],
)
def test_data_files_as_people_save_them(change):
    write_data("signs")
    Path("other").write_bytes(change(Path("train").read_text()).encode())
    assert [main(["train", name]) for name in ("train", "other")] == [0, 0]
    assert Path("other.model").read_text() == Path("train.model").read_text()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train absent out", "absent: No such file"),
        ("train malformed out", "malformed: "),
        ("train empty out", "empty: the file has no rows"),
        ("train nan out", "nan: line 1: it contains NaN"),
        ("train train nowhere/out", "nowhere/out: No such file"),
        ("train -t 4 train out", "-t 4"),
        ("train -s 3 -b 1 train out", "-b 1 is only for classifiers"),
        ("train -c many train out", "-c needs a number"),
        ("train -c -1 train out", "'C' parameter"),
        ("train -z 1 train out", "unknown option -z"),
        ("train", "needs data"),
        ("predict -b 1 test train.model out", "train.model: -b 1 needs"),
        ("predict test train out", "train: not a valid LIBSVM model"),
        ("predict malformed train.model out", "malformed: "),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(command, cause, capsys):
    write_data()
    for name, text in {"malformed": "1 1:x\n", "empty": "", "nan": "1 1:nan\n2 1:1\n"}.items():
        Path(name).write_text(text)
    main(["train", "train"])
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not Path("out").exists()


@needs_libsvm
@pytest.mark.parametrize(("labels", "options"), [("four", "-v 200"), ("numbers", "-s 3 -v 200")])
def test_leaving_one_out_prints_svm_trains_lines(labels, options, capsys):
    write_data(labels)
    main(f"train -q {options} train".split())
    ours, theirs = (
        [line.rstrip("%").split(" = ") for line in text.splitlines() if line.startswith("Cross")]
        for text in (capsys.readouterr().out, libsvm(f"svm-train -q {options} train"))
    )
    assert [name for name, _ in ours] == [name for name, _ in theirs] != []
    assert_allclose(*([float(value) for _, value in lines] for lines in (ours, theirs)), rtol=0.02)
    assert not Path("train.model").exists()


@needs_libsvm
def test_a_file_that_may_count_from_zero_is_not_guessed():
    X, y = load_digits(return_X_y=True)  # its first pixel is always blank
    dump_svmlight_file(X[:300] / 16, y[:300], "train")
    libsvm("svm-train -q -c 10 train model")
    for ask in (
        lambda: read_libsvm_model("model", 64),
        lambda: read_libsvm_model("model").predict(X),
    ):
        with pytest.raises(ValueError, match="zero_based"):
            ask()
    model = read_libsvm_model("model", zero_based=True)
    assert model.score(X[:300] / 16, y[:300]) > 0.99
    write_libsvm_model(model, "copy", zero_based=True)
    assert libsvm("svm-predict train copy output") == libsvm("svm-predict train model output")


def test_a_feature_zero_settles_the_question():
    write_libsvm_model(model := zoo.fitted("SVC"), "model", zero_based=True)
    assert_array_equal(read_libsvm_model("model").predict(np.c_[X, 0 * y]), model.predict(X))
    with pytest.raises(ValueError, match="has a feature 0"):
        read_libsvm_model("model", zero_based=False)


@pytest.mark.parametrize("n_cut", [1, 2, 8])
def test_a_model_with_no_final_line_end_loads_with_a_warning(n_cut):
    write_libsvm_model(model := zoo.fitted("SVC"), "model")
    Path("model").write_text(Path("model").read_text()[:-n_cut])
    with pytest.warns(UserWarning, match="cut short"):
        assert_array_equal(read_libsvm_model("model").predict(X), model.predict(X))


@needs_libsvm
@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (0 * y + 3, ""),
        (0 * y + 3, "-b 1"),
        (LABELS["signs"], "-w1 0"),
        (LABELS["signs"], "-w-1 0"),
        (LABELS["two"], "-w2 0"),
        (LABELS["two"], "-w5 0"),
        (LABELS["four"], "-w1 0"),
        (LABELS["four"], "-w1 0 -w7 0"),
        (LABELS["signs"], "-s 2 -n 1"),
    ],
)
def test_degenerate_models_give_svm_predicts_answers(labels, options):
    dump_svmlight_file(X[:200], labels[:200], "train", zero_based=False)
    libsvm(f"svm-train -q {options} train model")
    flags = options if "-b" in options else ""
    libsvm(f"svm-predict {flags} train model expected")
    assert main(f"predict -q {flags} train model output".split()) == 0
    assert_same_output("output", "expected")
    save(read_libsvm_model("model"), "saved")
    write_libsvm_model(load("saved"), "copy")
    libsvm(f"svm-predict {flags} train copy output")
    assert_same_output("output", "expected")
    assert main(f"train -q {options} train".split()) == 0


@needs_libsvm
def test_cross_validation_takes_a_fold_of_one_class(capsys):
    dump_svmlight_file(X[:20], np.arange(20) == 7, "train", zero_based=False)
    assert main(["train", "-v", "5", "train"]) == 0
    assert libsvm("svm-train -q -v 5 train") == capsys.readouterr().out


def test_a_bad_line_is_named_and_packed_files_are_read(capsys):
    write_data()
    lines = Path("train").read_text().splitlines(keepends=True)
    Path("bad").write_text("".join([*lines[:20], "1 1:0,5\n", *lines[20:], "x\n"]))
    assert main(["train", "bad"]) == 1
    assert "bad: line 21: " in capsys.readouterr().err
    main(["train", "train"])
    for suffix, module in ("gz", gzip), ("bz2", bz2):
        for name in "train", "train.model":
            Path(f"{name}.{suffix}").write_bytes(module.compress(Path(name).read_bytes()))
        assert main(["train", f"train.{suffix}", "other"]) == 0
        assert Path("other").read_text() == Path("train.model").read_text()
        assert read_libsvm_model(f"train.model.{suffix}").score(X, LABELS["four"]) > 0.4


def test_an_export_that_loses_the_label_rule_warns():
    with pytest.warns(UserWarning, match="Labels can change"):
        write_libsvm_model(zoo.fitted("weighted probabilities"), "model")


def test_the_demo_runs_as_a_module():
    root = Path(__file__).parents[2]
    printed = subprocess.check_output(
        [sys.executable, "-m", "fastsmo", "demo"], cwd=root, text=True
    )
    assert all(text in printed for text in ("30,000 x 20", "500 x 20,000", "digits", "accuracy"))
