"""fastsmo's own files: a NumPy archive of plain arrays, one of which is a JSON header."""

import io
import json
import os
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from fastsmo._estimators.base import state_of
from fastsmo._estimators.state import FORMAT, check_format
from fastsmo.io._checks import checked_estimator
from fastsmo.io._files import PathLike, replacing
from fastsmo.io._steps import ESTIMATORS, SCALERS, split_steps
from fastsmo.kernels import CLASSES, Kernel

MALFORMED = LookupError, TypeError, AttributeError, ArithmeticError, RecursionError
ZIP_START = b"PK\x03\x04"
# The statistics that each scaler applies, with one entry for each feature.
STATISTICS = {
    "StandardScaler": ("mean_", "scale_"),
    "MinMaxScaler": ("min_", "scale_"),
    "MaxAbsScaler": ("scale_",),
}


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to a file that every later fastsmo can open.

    Parameters
    ----------
    model : estimator or Pipeline
        Any fastsmo estimator but the search, alone or after `StandardScaler`, `MinMaxScaler` or
        `MaxAbsScaler`. A kernel function cannot be saved.
    path : str or path
        Used as it is, with no suffix added. If the save fails, an old file there stays whole.
    """
    scalers, estimator = split_steps(model)
    steps = [_scaler_state(scaler) for scaler in scalers] + [state_of(estimator)]
    for state, step in zip(steps, [*scalers, estimator], strict=True):
        state["class"] = type(step).__name__
    names = [name for name, _ in model.steps] if isinstance(model, Pipeline) else None
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "names": names, "steps": _to_json(steps, arrays)}
    arrays["header"] = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    with replacing(path) as file:
        np.savez(file, **arrays)


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote. Nothing is unpickled, so the file cannot run code.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator or Pipeline

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent, of a newer format, or not a fastsmo model.
    """
    try:
        arrays = _read_arrays(path)
        header = json.loads(arrays["header"].tobytes())
        check_format(header["format"])
        *scalers, last = _from_json(header["steps"], arrays)
        estimator = checked_estimator(ESTIMATORS[last["class"]], last)
        estimator.check_parameters()
        steps = [_scaler(state, estimator.n_features_in_) for state in scalers] + [estimator]
        names = header["names"]
        is_alone = names is None and not scalers
        return estimator if is_alone else Pipeline([*zip(names, steps, strict=True)])
    except (*MALFORMED, json.JSONDecodeError, UnicodeError) as fault:
        raise ValueError(f"{path}: The model is inconsistent: {fault!r}.") from None
    except ValueError as fault:
        raise ValueError(f"{path}: {fault}") from None


def _read_arrays(path: PathLike) -> dict[str, NDArray]:
    with open(path, "rb") as file:
        if not ZIP_START.startswith(file.read(len(ZIP_START))):
            raise ValueError("This is not a fastsmo model. It was not written by fastsmo.save.")
        try:
            with zipfile.ZipFile(file) as archive:
                members, size = archive.infolist(), file.seek(0, os.SEEK_END)
                if any(one.compress_type for one in members) or size < sum(
                    max(one.file_size, one.compress_size) for one in members
                ):
                    raise ValueError("its arrays are compressed, or larger than the file")
                # Only a member that is read to its end has its checksum compared.
                arrays = {
                    one.filename.removesuffix(".npy"): _array(archive.read(one)) for one in members
                }
        except Exception as fault:  # zipfile and NumPy's parser have many kinds of error
            raise ValueError(f"The file is truncated or damaged: {fault}.") from None
    if "header" not in arrays:
        raise ValueError("This is not a fastsmo model. It has no header.")
    return arrays


def _array(data: bytes) -> NDArray:
    """As `np.load`, but a header cannot ask for more memory than its data take."""
    stream, formats = io.BytesIO(data), np.lib.format
    is_first = formats.read_magic(stream) == (1, 0)
    read_header = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
    shape, is_fortran, dtype = read_header(stream)
    array = np.frombuffer(data, dtype, offset=stream.tell())
    return array.reshape(shape, order="F" if is_fortran else "C").copy("K")


def _scaler_state(scaler: Any) -> dict[str, Any]:
    fitted = {k: v for k, v in vars(scaler).items() if _is_scaler_state(k)}
    return {"params": scaler.get_params(), "fitted": fitted}


def _is_scaler_state(name: str) -> bool:
    return name == "_sklearn_output_config" or (name.endswith("_") and not name.startswith("_"))


def _scaler(state: dict[str, Any], n_features: int) -> Any:
    scaler = SCALERS[state["class"]]()
    # A later scikit-learn may have more parameters, and an earlier one fewer.
    scaler.set_params(**{k: v for k, v in state["params"].items() if k in scaler.get_params()})
    vars(scaler).update({k: v for k, v in state["fitted"].items() if _is_scaler_state(k)})
    for name in STATISTICS[state["class"]]:
        values = getattr(scaler, name)
        is_sound = values is None or (values.shape == (n_features,) and np.isfinite(values).all())
        if not is_sound or scaler.n_features_in_ != n_features:
            raise ValueError(
                f"The model is inconsistent: something is wrong with a scaler's {name}."
            )
    return scaler


def _to_json(value: Any, arrays: dict[str, NDArray]) -> Any:
    """JSON's own values stand for themselves. Any other is an object with one key, its kind."""
    if hasattr(value, "to_numpy"):  # such as the columns of a data frame
        value = value.to_numpy()
    if isinstance(value, np.ndarray) and value.dtype != object:
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, np.generic):
        return {"scalar": _to_json(np.asarray(value), arrays)}
    if isinstance(value, np.ndarray):
        return {"objects": _to_json(value.tolist(), arrays)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": _to_json(value.get_state(), arrays)}
    if isinstance(value, Kernel) and CLASSES.get(type(value).__name__) is type(value):
        return {"kernel": _to_json([type(value).__name__, vars(value)], arrays)}
    if isinstance(value, dict):
        return {"dict": _to_json([list(item) for item in value.items()], arrays)}
    if isinstance(value, slice):
        return {"slice": _to_json([value.start, value.stop, value.step], arrays)}
    if isinstance(value, range):
        return _to_json(list(value), arrays)
    if isinstance(value, tuple):
        return {"tuple": _to_json(list(value), arrays)}
    if isinstance(value, list):
        return [_to_json(item, arrays) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": repr(value)}
    if isinstance(value, str | int | float | None):
        return value
    raise ValueError(f"{value!r} cannot be saved, as it is not plain data. A pickle can carry it.")


def _from_json(value: Any, arrays: dict[str, NDArray]) -> Any:
    if isinstance(value, list):
        return [_from_json(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    makers: dict[str, Any] = {
        "array": arrays.__getitem__,
        "scalar": lambda array: array[()],
        "objects": lambda items: np.array(items, object),
        "random_state": _random_state,
        "kernel": lambda parts: _kernel(*parts),
        "dict": dict,
        "tuple": tuple,
        "slice": lambda parts: slice(*parts),
        "float": float,
    }
    return makers[kind](_from_json(content, arrays))


def _kernel(name: str, attributes: dict[str, Any]) -> Kernel:
    fitted = {key: attributes.pop(key) for key in attributes.keys() & {"moments_"}}
    vars(kernel := CLASSES[name](**attributes)).update(fitted)
    return kernel


def _random_state(state: tuple) -> np.random.RandomState:
    random = np.random.RandomState()
    random.set_state(state)
    return random
