"""The warnings of a kernel fit, each with what to change."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from fastsmo._models.gamma import IDENTITY_MASS, natural_gamma, neighbour_mass
from fastsmo._models.machines import Machines
from fastsmo._solvers.gram import ComputedGram, Gram
from fastsmo._solvers.linear.methods import Outcome
from fastsmo._solvers.problem import Stop
from fastsmo._solvers.spread import median_and_spread

SCALING = "Consider pre-processing your data with StandardScaler or MinMaxScaler."
FEWEST_ROWS = 20  # fewer may well be far apart


def warn_if_unconverged(estimator: Any, machines: Machines) -> None:
    if len(short := machines.stops.nonzero()[0]) == 0:
        return
    worst = short[machines.gaps[short].argmax()]
    stop = Stop(machines.stops[worst])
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
    tol = estimator.tol * machines.tol_scales[worst]
    scaled = f", which is {tol:.1e} at this data's scale" * bool(tol < estimator.tol)
    hard = getattr(estimator, "C", 0) == np.inf
    warnings.warn(
        f"Solver terminated early {cause}.  {SCALING} Scaling usually helps most; otherwise "
        f"{remedy}. The KKT gap is {machines.gaps[worst]:.1e}, for tol={estimator.tol}{scaled}."
        + (" With C=inf, the likely cause is that the data are not separable." if hard else ""),
        ConvergenceWarning,
        stacklevel=4,
    )


def warn_if_wide_tube(estimator: Any, targets: NDArray) -> None:
    epsilon = getattr(estimator, "epsilon", 0)
    if epsilon and np.ptp(targets) and epsilon >= (spread := median_and_spread(targets)[1]):
        warnings.warn(
            f"epsilon={epsilon:.3g} is wider than the spread of y, {spread:.3g}, so most errors "
            f"cost nothing and the model is all but constant. Try epsilon={spread / 10:.2g}, or "
            "scale y.",
            UserWarning,
            stacklevel=4,
        )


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
