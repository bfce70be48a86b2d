"""The command line, which stands in for LIBSVM's svm-train and svm-predict."""

import gc
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier, is_regressor

from fastsmo._demo import run_demo
from fastsmo._estimators.base import model_of, with_model
from fastsmo._estimators.validation import find_classes
from fastsmo._training.calibration import deal_folds
from fastsmo.io._files import replacing
from fastsmo.io._libsvm import KERNELS, TYPES, parse_rows, read_lines
from fastsmo.io._libsvm_reader import constant_classifier, read_libsvm_model
from fastsmo.io._libsvm_writer import write_libsvm_model

USAGE = """\
usage: fastsmo train [options] data [model]
       fastsmo predict [-b 1] [-q] data model output
       fastsmo demo
       fastsmo compile

Data and models are in LIBSVM's text formats. Options of train, with their defaults:
  -s 0      type: 0 C-SVC, 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
  -t 2      kernel: 0 linear, 1 polynomial, 2 RBF, 3 sigmoid
  -d 3      degree          -g 1/features  gamma      -r 0    coef0
  -c 1      C               -n 0.5         nu         -p 0.1  epsilon of the tube
  -m 100    cache in MB     -e 0.001       tolerance  -h 1    shrinking
  -b 0      1 fits probabilities, for a classifier
  -wI 1     multiplies C for the class with label I, as in -w-1 5
  -v N      prints the N-fold cross-validation score, and writes no model
  -q        prints nothing but errors and that score"""
PARAMETERS = {"d": "degree", "g": "gamma", "r": "coef0", "c": "C", "n": "nu", "p": "epsilon"}
PARAMETERS |= {"m": "cache_size", "e": "tol", "h": "shrinking", "b": "probability"}
SWITCHES, INTEGERS = "hb", "stdvhb"


def run() -> int:
    """`main`, in a process that then ends."""
    status = main()
    gc.freeze()  # or Python would spend half a second on collecting the libraries' objects
    return status


def main(arguments: list[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    commands = {"train": train, "predict": predict, "demo": demo, "compile": precompile}
    if (wants_help := command in ("-h", "--help") or "--help" in rest) or command not in commands:
        print(USAGE, file=sys.stdout if wants_help else sys.stderr)
        return 0 if wants_help else 1
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            commands[command](rest)
        except OSError as fault:
            return _complain(f"{fault.filename}: {fault.strerror}")
        except (ValueError, MemoryError) as fault:
            return _complain(str(fault))
        except KeyboardInterrupt:
            return 130
    return 0


def demo(arguments: list[str]) -> None:
    _parse(arguments, "", (0,), "demo takes no arguments")
    run_demo()


def precompile(arguments: list[str]) -> None:
    from fastsmo._precompile import compile_everything  # the other commands start without it

    _parse(arguments, "", (0,), "compile takes no arguments")
    compile_everything()


def train(arguments: list[str]) -> None:
    options, files = _parse(
        arguments, "stvw" + "".join(PARAMETERS), (1, 2), "train needs data [model]"
    )
    model = _model_for(options)
    X, y = _read_data(files[0])
    model.gamma = options.get("g") or 1 / max(1, X.shape[1] - 1)
    if hasattr(model, "C") and is_classifier(model):
        weights = {int(flag[1:]): value for flag, value in options.items() if flag[0] == "w"}
        if absent := sorted(weights.keys() - set(y)):
            warnings.warn(f"the labels {absent} have a weight but no rows", stacklevel=1)
        model.class_weight = {label: weights.get(label, 1.0) for label in np.unique(y).tolist()}
    with _about(files[0]):
        if "v" in options:
            return _cross_validate(model, X, y, options["v"])
        model = _fit(model, X, y)
    if is_classifier(model) and len(model.classes_) > 1:  # by first appearance, but +1 before -1
        order = np.argsort(np.unique(y, return_index=True)[1])
        order = np.array([1, 0]) if list(model.classes_) == [-1, 1] else order
        # The flag -b of predict chooses the label rule, whatever the class weights.
        coding = replace(model_of(model).coding, label_order=order, by_probability=True)
        model = with_model(model, replace(model_of(model), coding=coding))
    path = files[1] if len(files) > 1 else f"{Path(files[0]).name}.model"
    write_libsvm_model(model, path, zero_based=True)
    if "q" not in options:
        print(f"Total nSV = {len(model.support_)}")
    return None


def predict(arguments: list[str]) -> None:
    options, files = _parse(arguments, "b", (3,), "predict needs data model output")
    model, (X, y) = read_libsvm_model(files[1], zero_based=True), _read_data(files[0])
    if options.get("b") and not getattr(model, "probability", False):
        raise ValueError(f"{files[1]}: -b 1 needs a classifier that was trained with -b 1")
    with _about(files[0]):
        if options.get("b"):
            order = model_of(model).coding.label_order
            labels, chances = model.classes_[order], model.predict_proba(X)[:, order]
            header, formats = " ".join(["labels", *map(str, labels)]), ["%d"] + ["%g"] * len(labels)
            table = np.c_[labels[chances.argmax(axis=1)], chances]
        else:
            model.probability = False  # the vote
            table, header, formats = model.predict(X)[:, None], "", ["%.17g"]
    with replacing(files[2]) as file:
        np.savetxt(file, table, formats, header=header, comments="")
    if "q" in options:
        return
    predicted = table[:, 0]
    if is_regressor(model):
        print(*(f"{line} (regression)" for line in _errors(y, predicted)), sep="\n")
    else:
        right = np.count_nonzero(predicted == y)
        print(f"Accuracy = {100 * right / len(y):g}% ({right}/{len(y)}) (classification)")


def _parse(
    arguments: list[str], flags: str, n_files: tuple[int, ...], need: str
) -> tuple[dict[str, Any], list[str]]:
    """LIBSVM's grammar, which argparse cannot take: -h has a value, and -w-1 is one flag."""
    options: dict[str, Any] = {}
    files, words = [], iter(arguments)
    for word in words:
        if not word.startswith("-"):
            files.append(word)
        elif (flag := word[1:]) == "q":
            options[flag] = True
        elif (
            not flag
            or flag[0] not in flags
            or (flag[0] == "w") != flag[1:].lstrip("+-").isdigit()
            or (flag[0] != "w" and flag[1:])
        ):
            raise ValueError(f"unknown option {word}. See fastsmo --help")
        else:
            value, kind = next(words, ""), int if flag in INTEGERS else float
            try:
                options[flag] = kind(value)
            except ValueError:
                raise ValueError(
                    f"{word} needs a{' whole' * (kind is int)} number, not {value!r}"
                ) from None
            if flag in SWITCHES and options[flag] not in (0, 1):
                raise ValueError(f"{word} must be 0 or 1")
    if len(files) not in n_files:
        raise ValueError(f"{need}. See fastsmo --help")
    return options, files


def _model_for(options: dict[str, Any]) -> Any:
    kind, kernel = options.get("s", 0), options.get("t", 2)
    if kernel == 4:
        raise ValueError("-t 4, a precomputed kernel, is not supported here. Use the Python API")
    if kind not in range(len(TYPES)) or kernel not in range(len(KERNELS)):
        raise ValueError("-s must be from 0 to 4, and -t from 0 to 3")
    if options.get("v", 2) < 2:
        raise ValueError("-v needs at least 2 folds")
    is_watched = sys.stderr.isatty() and "q" not in options
    model = [*TYPES.values()][kind](
        kernel=[*KERNELS.values()][kernel], cache_size=100, verbose=is_watched
    )
    if options.get("b") and not is_classifier(model):
        raise ValueError("-b 1 is only for classifiers (-s 0 or -s 1)")
    for flag in options.keys() & PARAMETERS:
        if hasattr(model, PARAMETERS[flag]):
            setattr(
                model, PARAMETERS[flag], bool(options[flag]) if flag in SWITCHES else options[flag]
            )
    model.check_parameters()
    return model


def _read_data(path: str) -> tuple[Any, NDArray]:
    """Column j is the file's feature j, so that no guess about the first index can shift them."""
    with _about(path):
        X, y = parse_rows(read_lines(path))
        if len(y) == 0:
            raise ValueError("the file has no rows")
    return X, y


def _fit(model: Any, X: Any, y: NDArray) -> Any:
    """Like svm-train, it takes rows of which only one class has any weight."""
    if not is_classifier(model):
        return model.fit(X, y)
    labels = find_classes(y)[0].tolist()
    weights = {label: (model.class_weight or {}).get(label, 1.0) for label in labels}
    if len(weighted := [label for label in labels if weights[label]]) == 1:
        return constant_classifier(int(weighted[0]), model.probability)
    return model.set_params(class_weight=weights).fit(X, y)


def _cross_validate(model: Any, X: Any, y: NDArray, n_folds: int) -> None:
    labels = y if is_classifier(model) else np.zeros(len(y))
    fold_of = deal_folds(labels, n_folds, np.random.default_rng(0))
    predicted = np.empty(len(y))
    for held in (fold_of == fold for fold in np.unique(fold_of)):
        predicted[held] = _fit(clone(model), X[~held], y[~held]).predict(X[held])
    accuracy = f"Accuracy = {100 * np.mean(predicted == y):g}%"
    for line in _errors(y, predicted) if is_regressor(model) else [accuracy]:
        print(f"Cross Validation {line}")


def _errors(y: NDArray, predicted: NDArray) -> list[str]:
    correlation = np.corrcoef(y, predicted)[0, 1] if np.ptp(y) and np.ptp(predicted) else np.nan
    return [
        f"Mean squared error = {np.mean((y - predicted) ** 2):g}",
        f"Squared correlation coefficient = {correlation**2:g}",
    ]


@contextmanager
def _about(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError) as fault:
        raise ValueError(f"{path}: {fault}") from None


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _complain(f"warning: {message}")


def _complain(message: str) -> int:
    print(f"fastsmo: {message.splitlines()[0][:400]}", file=sys.stderr)
    return 1
