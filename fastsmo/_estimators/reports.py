"""The warnings of a kernel fit, each with what to change."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from fastsmo._models.gamma import IDENTITY_MASS, PROBE_ROWS, natural_gamma, neighbour_mass
from fastsmo._models.machines import Machines
from fastsmo._solvers.gram import ComputedGram, Gram
from fastsmo._solvers.linear.methods import Outcome
from fastsmo._solvers.matrix import spread_evenly
from fastsmo._solvers.problem import Stop

SCALING = "Consider pre-processing your data with StandardScaler or MinMaxScaler."
FEWEST_ROWS = 20  # fewer may well be far apart
MOST_SKEW = 1e-5  # of the largest entry; less may be float32's rounding


def warn_if_unconverged(estimator: Any, machines: Machines, matrix: NDArray | None) -> None:
    """`matrix` is the kernel's, if it is the user's own."""
    if len(short := machines.stops.nonzero()[0]) == 0:
        return
    worst = short[machines.gaps[short].argmax()]
    stop = Stop(machines.stops[worst])
    if matrix is not None and stop is not Stop.MAX_ITER and not _is_symmetric(matrix):
        message = (
            "Solver terminated early, as the kernel matrix is not symmetric. Its rows and columns "
            "must be the same samples in the same order. If they are, use (K + K.T) / 2."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return
    if stop is Stop.NO_MARGIN:
        message = (
            "No margin was found at this nu: the classes overlap more than it allows, and the "
            "model is little better than a guess. Raise nu, or use SVC."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return
    looser = "lower C" if hasattr(estimator, "C") else "raise nu"
    if stop is Stop.MAX_ITER:
        cause, remedy = f"(max_iter={estimator.max_iter})", "raise max_iter"
    elif stop is Stop.TOO_SLOW:
        cause = f"after {machines.n_steps[worst]} steps"
        remedy = f"{looser}, or set a higher max_iter"
    else:
        cause, remedy = "as float64 cannot resolve tol at this scale", f"{looser}, or raise tol"
    hard = getattr(estimator, "C", 0) == np.inf
    warnings.warn(
        f"Solver terminated early {cause}.  {SCALING} Scaling usually helps most; otherwise "
        f"{remedy}. The KKT gap is {machines.gaps[worst]:.1e}, for tol={estimator.tol}."
        + (" With C=inf, the likely cause is that the data are not separable." if hard else ""),
        ConvergenceWarning,
        stacklevel=4,
    )


def _is_symmetric(matrix: NDArray) -> bool:
    probe = matrix[np.ix_(*[spread_evenly(len(matrix), PROBE_ROWS)] * 2)]
    return bool(np.abs(probe - probe.T).max() <= MOST_SKEW * np.abs(probe).max())


def warn_if_identity(gram: Gram, machines: Machines) -> None:
    n_rows = len(gram.diagonal)
    if not (isinstance(gram, ComputedGram) and gram.kernel.name == "rbf" and n_rows >= FEWEST_ROWS):
        return
    is_mostly_support = 2 * len(machines.support) > n_rows
    if is_mostly_support and neighbour_mass(gram, IDENTITY_MASS) < IDENTITY_MASS:
        warnings.warn(
            f"The RBF kernel is all but the identity at gamma={gram.kernel.gamma:.3g}: no row is "
            "near another, so the model memorises the training rows and gives all others the same "
            f"value. Try gamma={natural_gamma(gram.X):.2g}.",
            UserWarning,
            stacklevel=4,
        )


def warn_if_linear_unconverged(estimator: Any, outcomes: list[Outcome]) -> None:
    if not all(outcome.converged for outcome in outcomes):
        warnings.warn(
            f"{type(estimator).__name__} failed to converge in max_iter={estimator.max_iter} "
            f"iterations. Raise max_iter, or lower C. {SCALING}",
            ConvergenceWarning,
            stacklevel=4,
        )
