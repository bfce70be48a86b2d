"""The values that each parameter may take, unless its class says otherwise."""

from numbers import Integral, Real
from typing import Any

from fastsmo._sklearn import Interval, StrOptions

POSITIVE = [Interval(Real, 0, None, closed="neither")]
POSITIVE_OR_INFINITE = [Interval(Real, 0, None, closed="right")]
NOT_NEGATIVE = [Interval(Real, 0, None, closed="left")]
POSITIVE_COUNT = [Interval(Integral, 1, None, closed="left")]
MINUS_ONE_OR_MORE = [Interval(Integral, -1, None, closed="left")]


def one_of(*names: str) -> list:
    return [StrOptions(set(names))]


CONSTRAINTS: dict[str, Any] = {
    **dict.fromkeys(["C", "cache_size", "intercept_scaling", "tol", "value"], POSITIVE),
    **{
        name: ["boolean"]
        for name in ("break_ties", "fit_intercept", "probability", "shrinking", "warm_start")
    },
    "class_weight": [*one_of("balanced"), dict, None],
    "coef0": [Interval(Real, None, None, closed="neither")],
    "decision_function_shape": one_of("ovr", "ovo"),
    "degree": [Interval(Integral, 0, 2**31, closed="left")],
    "device": one_of("cpu", "cuda"),
    "dual": ["boolean", *one_of("auto")],
    "epsilon": NOT_NEGATIVE,
    "gamma": [*one_of("scale", "auto"), *NOT_NEGATIVE],
    "max_iter": [Interval(Integral, 0, None, closed="left")],
    "multi_class": one_of("ovr", "crammer_singer"),
    "multiclass": one_of("ovo", "ovr", "dag"),
    "n_components": POSITIVE_COUNT,
    "n_jobs": [None, Interval(Integral, None, 0, closed="neither"), *POSITIVE_COUNT],
    "nu": [Interval(Real, 0, 1, closed="right")],
    "p": [Interval(Real, 1, None, closed="left")],
    "kernels": [list, tuple],
    "shared": [Interval(Real, 0, 1, closed="both")],
    "penalty": one_of("l1", "l2"),
    "random_state": ["random_state"],
    "window": [*POSITIVE_COUNT, None],
    "verbose": ["verbose"],
}
