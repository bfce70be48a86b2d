"""The values that parameters may take, where several estimators share them."""

from numbers import Integral, Real

from sklearn.utils._param_validation import Interval, StrOptions

POSITIVE = [Interval(Real, 0, None, closed="neither")]
POSITIVE_OR_INFINITE = [Interval(Real, 0, None, closed="right")]
NOT_NEGATIVE = [Interval(Real, 0, None, closed="left")]
COUNT = [Interval(Integral, 0, None, closed="left")]
POSITIVE_COUNT = [Interval(Integral, 1, None, closed="left")]
NU = [Interval(Real, 0, 1, closed="right")]
N_JOBS = [None, Interval(Integral, None, 0, closed="neither"), *POSITIVE_COUNT]
CLASS_WEIGHT = [StrOptions({"balanced"}), dict, None]
KERNEL_SHAPE = {
    "degree": [Interval(Integral, 0, 2**31, closed="left")],
    "gamma": [StrOptions({"scale", "auto"}), *NOT_NEGATIVE],
    "coef0": [Interval(Real, None, None, closed="neither")],
}
