"""The warnings of a fit, each with what to change."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastsmo._matrix import Matrix
from fastsmo._solvers.problem import Stop
from fastsmo._solvers.spread import median_and_spread
from fastsmo._training.codings import Targets
from fastsmo._training.model import Model, Shortfall

SCALING = "Consider pre-processing your data with StandardScaler or MinMaxScaler."


def warn_about(estimator: Any, model: Model, X: Matrix, targets: Targets) -> None:
    report, epsilon = model.report, getattr(estimator, "epsilon", 0)
    if report.is_identity:
        kernel = model.decision.kernel
        _warn(
            f"The {type(kernel).__name__} kernel is all but the identity at gamma="
            f"{kernel.gamma:.3g}: no row is near another, so the model memorises the training "
            f"rows and gives all others the same value. Try gamma={kernel.suggest_gamma(X):.2g}."
        )
    if report.shortfall:
        _warn(_unconverged(estimator, report.shortfall), ConvergenceWarning)
    elif report.fit_status:
        _warn(
            f"{type(estimator).__name__} failed to converge in max_iter={estimator.max_iter} "
            f"iterations. Raise max_iter, or lower C. {SCALING}",
            ConvergenceWarning,
        )
    columns = (part.values[part.weights > 0] for part in (targets.parts() if epsilon else ()))
    spread = min((median_and_spread(y)[1] for y in columns if np.ptp(y)), default=np.inf)
    if epsilon >= spread:
        _warn(
            f"epsilon={epsilon:.3g} is wider than the spread of y, {spread:.3g}, so most errors "
            f"cost nothing and the model is all but constant. Try epsilon={spread / 10:.2g}, or "
            "scale y."
        )


def _warn(message: str, category: type[Warning] = UserWarning) -> None:
    warnings.warn(message, category, stacklevel=4)


def _unconverged(estimator: Any, shortfall: Shortfall) -> str:
    stop, gap, n_steps, tol_scale = shortfall
    if stop is Stop.NO_MARGIN:
        return (
            "No margin was found at this nu: the classes overlap more than it allows, and the "
            "model is little better than a guess. Raise nu, or use SVC."
        )
    looser = "lower C" if hasattr(estimator, "C") else "raise nu"
    if stop is Stop.MAX_ITER:
        cause, remedy = f"(max_iter={estimator.max_iter})", "raise max_iter"
    elif stop is Stop.TOO_SLOW:
        cause = f"after {n_steps} steps"
        remedy = f"{looser}, or set a higher max_iter"
    else:
        cause, remedy = "as float64 cannot resolve tol at this scale", f"{looser}, or raise tol"
    tol = estimator.tol * tol_scale
    scaled = f", which is {tol:.1e} at this data's scale" * bool(tol < estimator.tol)
    hard = getattr(estimator, "C", 0) == np.inf
    return (
        f"Solver terminated early {cause}.  {SCALING} Scaling usually helps most; otherwise "
        f"{remedy}. The KKT gap is {gap:.1e}, for tol={estimator.tol}{scaled}."
        + (" With C=inf, the likely cause is that the data are not separable." if hard else "")
    )
