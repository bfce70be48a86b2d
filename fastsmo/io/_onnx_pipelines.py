"""Whole pipelines as ONNX. skl2onnx converts the earlier steps, and can convert our estimators."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, OneHotEncoder

from fastsmo._estimators.base import SVM, model_of
from fastsmo.io._graph import OPSET, Graph, Value
from fastsmo.io._onnx import outputs_of
from fastsmo.io._steps import import_extra, split_steps

OLDEST_OPSET = 13  # in which the graph's operators have their present form
MISSING_STRING = "nan"  # as `str` writes it


def to_onnx(model: Any, X: Any = None) -> Any:
    """Convert a fitted model to ONNX. Needs the `onnx` extra.

    Parameters
    ----------
    model : estimator or Pipeline
        Any kernel but a function or a precomputed one, after any steps that skl2onnx knows.
    X : array or data frame, default=None
        Some rows, which give the input's type. A data frame gives an input of shape (n_samples, 1)
        for each column, in which a missing string is "nan". With None, the input is "X", float32.

    Returns
    -------
    onnx.ModelProto
        Its outputs are "prediction", then "probabilities" if the model has them, then "scores" if
        it has a `decision_function`.
    """
    (earlier, svm), graph = split_steps(model), Graph()
    if not isinstance(svm, SVM):
        raise ValueError(f"A {type(svm).__name__} cannot be exported to ONNX.")
    steps = [step for step in earlier if step is not None and not isinstance(step, str)]
    inputs = _inputs(graph, X, [*steps, svm][0])
    rows = _transformed(graph, steps, inputs) if steps else next(iter(inputs.values()))[0]
    return graph.finish(type(svm).__name__, outputs_of(svm, rows.astype(float)))


def _inputs(graph: Graph, X: Any, first: Any) -> dict[str, tuple[Value, tuple]]:
    """What the `first` step gets, by name: float64 or strings, and the shape of a row."""
    while isinstance(first, Pipeline):
        first = first[0]
    picks_columns = hasattr(first, "transformers_")
    if X is None and (
        not hasattr(first, "n_features_in_")
        or (picks_columns and hasattr(first, "feature_names_in_"))
    ):
        raise ValueError("to_onnx needs X for this pipeline, to learn its input's names and types.")

    def declare(name: str, values: Any, shape: tuple) -> tuple[Value, tuple]:
        dtype = np.dtype(getattr(values.dtype, "numpy_dtype", None) or np.asarray(values[:0]).dtype)
        if dtype.kind not in "biuf":
            return graph.input(name, object, shape), shape
        is_nullable = hasattr(values.dtype, "numpy_dtype")  # its missing values need a NaN
        return graph.input(name, float if is_nullable else dtype, shape).astype(float), shape

    if not hasattr(X, "columns"):
        X = np.zeros((1, first.n_features_in_), np.float32) if X is None else X
        X = X[:1].toarray() if sp.issparse(X) else np.asarray(X)
        return {"X": declare("X", X, X.shape[1:])}
    inputs = {str(name): declare(str(name), X[name], (1,)) for name in X.columns}
    if [*inputs] != [*getattr(first, "feature_names_in_", inputs)] and not picks_columns:
        raise ValueError("X must have the columns that the model was fitted on, in their order.")
    head, *rest = (value for value, _ in inputs.values())
    if picks_columns or any(value.dtype != float for value in (head, *rest)):
        return inputs
    return {"X": (head.apply("Concat", *rest, axis=1), (len(inputs),))}


def _transformed(graph: Graph, steps: list, inputs: dict[str, tuple[Value, tuple]]) -> Value:
    from sklearn.impute import SimpleImputer  # slow to import

    skl2onnx = import_extra("skl2onnx", "onnx", "Exporting a pipeline")
    pipeline = Pipeline([(f"step{at}", step) for at, step in enumerate(steps)])
    mended = {SimpleImputer: _convert_imputer, MaxAbsScaler: _convert_max_abs}
    mended[OneHotEncoder] = _convert_one_hot
    options = {"target_opset": {"": OPSET, "ai.onnx.ml": 3}, "custom_conversion_functions": mended}
    for dtype in np.float64, np.float32:  # for some steps, skl2onnx has only float32
        values = [own if own.dtype == object else own.astype(dtype) for own, _ in inputs.values()]
        types = [
            (name, _tensor_type(value, [None, *shape]))
            for value, (name, (_, shape)) in zip(values, inputs.items(), strict=True)
        ]
        try:
            model = skl2onnx.convert_sklearn(pipeline, "steps", types, **options)
            graph.onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        except (RuntimeError, graph.onnx.shape_inference.InferenceError) as fault:
            cause = fault
        else:  # it may have respelled the inputs' names
            return graph.include(
                model, dict(zip((own.name for own in model.graph.input), values, strict=True))
            )
    raise ValueError(f"skl2onnx cannot convert the pipeline's earlier steps: {cause}")


def _tensor_type(value: Value, shape: list) -> Any:
    from skl2onnx.common import data_types

    if value.dtype == object:
        return data_types.StringTensorType(shape)
    kinds = {"f": data_types.DoubleTensorType, "b": data_types.BooleanTensorType}
    kind = kinds.get(value.dtype.kind, data_types.Int64TensorType)
    return (data_types.FloatTensorType if value.dtype == np.float32 else kind)(shape)


def _convert_with(
    function: Callable[[Value], list[Value]], scope: Any, operator: Any, container: Any
) -> None:
    """A converter for skl2onnx, whose outputs are the function's values for float64 rows."""
    graph = Graph(f"{scope.get_unique_variable_name('fastsmo')}_")
    first, *rest = (
        Value(graph, own.full_name, np.dtype(object)).astype(float) for own in operator.inputs
    )
    for value, variable in zip(
        function(first.apply("Concat", *rest, axis=1)), operator.outputs, strict=True
    ):
        kind = variable.type.to_onnx_type().tensor_type.elem_type
        graph.name(
            value.astype(graph.onnx.helper.tensor_dtype_to_np_dtype(kind)), variable.full_name
        )
    container.nodes += graph.nodes
    container.initializers += graph.constants
    container.node_domain_version_pair_sets.add(("", OLDEST_OPSET))


def _convert_imputer(scope: Any, operator: Any, container: Any) -> None:
    """skl2onnx's own takes numbers only in float32, and strings only if a string marks the gaps."""
    from skl2onnx.operator_converters.imputer_op import convert_sklearn_imputer

    imputer = operator.raw_operator
    if imputer.statistics_.dtype == object and isinstance(imputer.statistics_[0], str):
        if imputer.add_indicator:
            raise NotImplementedError("SimpleImputer's add_indicator works only for numbers.")
        marker = (
            imputer.missing_values if isinstance(imputer.missing_values, str) else MISSING_STRING
        )
        operator.raw_operator = copy.copy(imputer).set_params(missing_values=marker)
        return convert_sklearn_imputer(scope, operator, container)

    def impute(rows: Value) -> list[Value]:
        marker, fill = imputer.missing_values, imputer.statistics_.astype(float)
        is_number = isinstance(marker, int | float) and not np.isnan(marker)
        is_missing: Any = rows == marker if is_number else rows.apply("IsNaN", dtype=bool)
        parts = [
            is_missing.apply("Where", fill, rows, dtype=float).take(
                np.flatnonzero(~np.isnan(fill)), axis=1
            )
        ]
        if imputer.add_indicator and len(imputer.indicator_.features_):
            parts.append(is_missing.astype(float).take(imputer.indicator_.features_, axis=1))
        return [parts[0].apply("Concat", *parts[1:], axis=1)]

    operator.outputs[0].type.shape[1:] = [len(imputer.get_feature_names_out())]
    return _convert_with(impute, scope, operator, container)


def _convert_one_hot(scope: Any, operator: Any, container: Any) -> None:
    """skl2onnx would look for a missing string as "None", if that is how it was missing."""
    from skl2onnx.operator_converters.one_hot_encoder import convert_sklearn_one_hot_encoder

    encoder = operator.raw_operator = copy.copy(operator.raw_operator)
    encoder.categories_ = [
        np.where(np.equal(own, None), MISSING_STRING, own) if own.dtype == object else own  # type: ignore[call-overload]
        for own in encoder.categories_
    ]
    convert_sklearn_one_hot_encoder(scope, operator, container)


def _convert_max_abs(scope: Any, operator: Any, container: Any) -> None:
    """skl2onnx drops its `clip`, and keeps that of the equivalent `MinMaxScaler`."""
    from skl2onnx.operator_converters.scaler_op import convert_sklearn_min_max_scaler

    scaler = operator.raw_operator
    equivalent = MinMaxScaler((-1, 1), clip=getattr(scaler, "clip", False))
    operator.raw_operator = equivalent.fit(np.array([-scaler.scale_, scaler.scale_], float))
    convert_sklearn_min_max_scaler(scope, operator, container)


def _declare_outputs(svm: SVM, scope: Any, inputs: list) -> list:
    """skl2onnx wants the outputs' types before it asks for nodes, so a spare graph gives them."""
    names = {"prediction": "label" if is_classifier(svm) else "variable"}  # as skl2onnx has them
    declared = []
    for name, value in outputs_of(svm, Value(Graph(), "", np.dtype(float))).items():
        kind = _tensor_type(value, [None] if _is_vector(svm, name) else [None, None])
        declared.append(scope.declare_local_variable(names.get(name, name), kind))
    return declared


def _is_vector(svm: SVM, output: str) -> bool:
    """Whether this output has one value for each row, and so no second axis."""
    if model_of(svm).coding.n_outputs:
        return False
    return output == "prediction" or (output == "scores" and np.size(svm.intercept_) == 1)


def _convert_svm(scope: Any, operator: Any, container: Any) -> None:
    outputs = partial(outputs_of, operator.raw_operator)
    _convert_with(lambda rows: [*outputs(rows).values()], scope, operator, container)


def _keep_shapes(operator: Any) -> None:
    """The outputs were declared with theirs."""


def _register(svm: SVM) -> Callable:
    from skl2onnx import update_registered_converter

    alias = f"Fastsmo{type(svm).__name__}"  # it ignores options: probabilities are always a tensor
    update_registered_converter(type(svm), alias, _keep_shapes, _convert_svm, options="passthrough")
    return partial(_declare_outputs, svm)


# skl2onnx looks for these three methods, so it takes our estimators without our importing it.
SVM.onnx_parser = _register
SVM.onnx_converter = lambda _: _convert_svm
SVM.onnx_shape_calculator = lambda _: _keep_shapes
