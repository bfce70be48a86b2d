"""fastsmo's own files: a NumPy archive of plain arrays, one of which is a JSON header."""

import io
import json
import os
import zipfile
from collections.abc import Iterable
from contextlib import nullcontext
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from fastsmo._estimators.state import FORMAT, check_format
from fastsmo.io._checks import checked_estimator
from fastsmo.io._files import PathLike, check_uncompressed, replacing
from fastsmo.io._steps import ESTIMATORS, split_steps
from fastsmo.io._transformers import step_state, steps_from
from fastsmo.kernels import CLASSES, Kernel

MALFORMED = LookupError, TypeError, AttributeError, ArithmeticError, RecursionError
ZIP_START = b"PK\x03\x04"


def save(model: Any, path: PathLike | BinaryIO) -> None:
    """Write a fitted model to a file that every later fastsmo can open.

    Parameters
    ----------
    model : estimator or Pipeline
        Any fastsmo estimator but the search and `StructuredSVM`, and with no kernel function.
        Earlier steps other than `StandardScaler`, `MinMaxScaler` and `MaxAbsScaler` need skops.
    path : str, path or binary file
        Used as it is, with no suffix added. If the save fails, an old file at a path stays whole.
    """
    earlier, estimator = split_steps(model)
    last = estimator.__getstate__() | {"class": type(estimator).__name__, "other": {}}
    names = [name for name, _ in model.steps] if isinstance(model, Pipeline) else None
    arrays: dict[str, Any] = {}
    steps = _to_json([*map(step_state, earlier), last], arrays)
    header = {"format": FORMAT, "names": names, "steps": steps}
    arrays["header"] = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    with replacing(path) if isinstance(path, str | os.PathLike) else nullcontext(path) as file:
        np.savez(file, **arrays)


def load(path: PathLike | BinaryIO, *, trusted: Iterable[str | type] = ()) -> Any:
    """Read a model that `save` wrote. Nothing is unpickled, so the file cannot run code.

    Parameters
    ----------
    path : str, path or binary file
    trusted : list of str or types, default=()
        What a pipeline's earlier steps may hold, beyond `numpy.dtype` and all that skops trusts.

    Returns
    -------
    estimator or Pipeline

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent, of a newer format, or not a fastsmo model, or if it
        holds a type that is not trusted.
    """
    if isinstance(path, io.TextIOBase):
        raise ValueError('The file is open as text. Open it with "rb".')
    is_path = isinstance(path, str | os.PathLike)
    title = f"{path}: " * is_path
    try:
        with open(path, "rb") if is_path else io.BytesIO(path.read()) as file:  # type: ignore[arg-type, union-attr]
            arrays = _read_arrays(file)
        header = json.loads(arrays["header"].tobytes())
        check_format(header["format"])
        *earlier, last = _from_json(header["steps"], arrays)
        estimator = checked_estimator(ESTIMATORS[last["class"]], last)
        estimator.check_parameters()
        steps = steps_from(earlier, estimator, trusted)
        is_alone = header["names"] is None and not earlier
        return estimator if is_alone else Pipeline([*zip(header["names"], steps, strict=True)])
    except (*MALFORMED, json.JSONDecodeError, UnicodeError) as fault:
        raise ValueError(f"{title}The model is inconsistent: {fault!r}.") from None
    except ValueError as fault:
        raise ValueError(f"{title}{fault}") from None


def _read_arrays(file: IO[bytes]) -> dict[str, NDArray]:
    if not ZIP_START.startswith(file.read(len(ZIP_START))):
        raise ValueError("This is not a fastsmo model. It was not written by fastsmo.save.")
    try:
        with zipfile.ZipFile(file) as archive:
            check_uncompressed(archive, file.seek(0, os.SEEK_END))
            # Only a member that is read to its end has its checksum compared.
            members = archive.infolist()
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
