"""What can be wrong with a model, each as a test on the measurements, a sentence and a remedy."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.base import is_classifier, is_regressor

from fastsmo._inspection.measurements import NOISE, Measurements
from fastsmo._operators.base import neighbour_mass

SWAMPING = 20  # the widest column's spread over a middling one's; its square is what distances see
FEWEST_NEIGHBOURS = 0.3  # a row's kernel values with all the others, added up
FLATTEST_KERNEL = 0.99  # mean RBF value
LEAST_SPREAD, MOST_BOUNDED = 0.3, 0.9  # of decision values, in margins; of the support vectors
MOST_CAPACITY = 3.0  # R²|w|² for each row: above 1, Vapnik's bound on the error says nothing
MOST_IMBALANCE, LEAST_RECALL = 8, 0.9
WIDEST_TUBE = 0.5  # of the targets' spread
NORMAL_SPREAD = 1.35  # a normal distribution's interquartile range
MOST_FLIPS = 0.1
LEAST_EIGENVALUE = -1e-5  # of the largest; float32's rounding stays well above it


@dataclass(frozen=True)
class Finding:
    """Something that is wrong with a model.

    Attributes
    ----------
    code : str
        A fixed name, such as "gamma-too-large".
    message : str
        What was seen.
    remedy : str
        What to change.
    """

    code: str
    message: str
    remedy: str


def find_all(measurements: Measurements) -> list[Finding]:
    checks = _convergence, _scaling, _gamma, _tube, _cost, _classes, _fragility, _definiteness
    return [finding for check in checks for finding in check(measurements)]


def _convergence(measurements: Measurements) -> Iterator[Finding]:
    svm = measurements.svm
    gap = max((machine.kkt_gap for machine in measurements.machines), default=0.0)
    if gap > 1.05 * measurements.tol or getattr(svm, "fit_status_", False):
        yield Finding(
            "not-converged",
            f"The model is not the optimum for these rows: its KKT gap is {gap:.2g}, for "
            f"a tolerance of {measurements.tol:.2g}.",
            "Scale the features and fit again with no tight max_iter. If the fit had sample "
            "weights, pass them here too.",
        )


def _scaling(measurements: Measurements) -> Iterator[Finding]:
    if not measurements.kernel.has_vectors:
        return
    spreads = measurements.column_spreads
    varying = np.sort(spreads[spreads > 0])
    if len(varying) < 2:
        return
    lower_half = varying[: (len(varying) + 1) // 2]
    ratio = varying[-1] / lower_half[-1]
    if (
        ratio > SWAMPING
        and np.square(lower_half).sum() < np.square(varying).sum() / SWAMPING**2 * 2
    ):
        widest = int(spreads.argmax())
        name = getattr(measurements.svm, "feature_names_in_", range(len(spreads)))[widest]
        scaler = "StandardScaler" if isinstance(measurements.X, np.ndarray) else "MaxAbsScaler"
        yield Finding(
            "unscaled-features",
            f"Column {name} varies {ratio:,.0f} times as much as half of the columns, so the "
            "kernel hardly sees those.",
            f"Fit make_pipeline({scaler}(), model).",
        )


def _gamma(measurements: Measurements) -> Iterator[Finding]:
    kernel = measurements.kernel
    if not kernel.is_local:
        return
    natural = kernel.suggest_gamma(measurements.X)
    typical = float(measurements.kernel_sample.mean())
    remedy = f"Try gamma={natural:.2g}, or let SVMSearchCV choose."
    is_large = kernel.gamma > 2 * natural
    operator, workers = measurements.operator, measurements.workers
    if is_large and neighbour_mass(operator, FEWEST_NEIGHBOURS, workers) < FEWEST_NEIGHBOURS:
        message = (
            f"At gamma={kernel.gamma:.3g} the Gram matrix is nearly the identity: the model "
            "memorises its rows, and gives all others the same value."
        )
        yield Finding("gamma-too-large", message, remedy)
    if typical > FLATTEST_KERNEL and kernel.gamma < natural / 2:
        message = (
            f"At gamma={kernel.gamma:.3g} all rows look alike: their mean kernel value is "
            f"{typical:.4f}."
        )
        yield Finding("gamma-too-small", message, remedy)


def _tube(measurements: Measurements) -> Iterator[Finding]:
    epsilon, spread = getattr(measurements.svm, "epsilon", 0), measurements.target_spread
    if epsilon > WIDEST_TUBE * spread and np.ptp(measurements.targets):
        yield Finding(
            "epsilon-too-large",
            f"At epsilon={epsilon:.3g} the tube holds most targets, whose spread is {spread:.3g}, "
            "so the model ignores most of their variation.",
            f"Try epsilon={spread / 10:.2g}, or scale y.",
        )


def _cost(measurements: Measurements) -> Iterator[Finding]:
    svm, sample = measurements.svm, measurements.kernel_sample
    if not hasattr(svm, "C"):
        return
    scale = measurements.target_spread / NORMAL_SPREAD if is_regressor(svm) else 1.0
    if any(
        machine.spread < LEAST_SPREAD * scale
        and machine.n_bounded > MOST_BOUNDED * (machine.n_bounded + machine.n_free)
        for machine in _typical(measurements)
    ):
        yield Finding(
            "c-too-small",
            f"At C={svm.C:.3g} nearly every support vector is held at its bound, and the "
            "decision values barely vary.",
            f"Try C={10 * svm.C:.3g} or more.",
        )
    radius = sample.diagonal().mean() - sample.mean()  # squared, of the rows in the kernel's space
    capacity = np.median([m.squared_norm * radius / m.n_rows for m in measurements.machines] or 0)
    if capacity > MOST_CAPACITY * scale**2 > 0:
        yield Finding(
            "c-too-large",
            f"At C={svm.C:.3g} the model bends around single rows: its margin is very thin for "
            "so few of them.",
            f"Try C={min(svm.C, 1e4) / 30:.2g}, or let SVMSearchCV choose.",
        )


def _typical(measurements: Measurements) -> list:
    """The machine of middling spread. A pair of rare or alike classes says little about C."""
    machines = sorted(measurements.machines, key=lambda machine: machine.spread)
    return machines[len(machines) // 2 :][:1]


def _classes(measurements: Measurements) -> Iterator[Finding]:
    svm, targets, predictions = measurements.svm, measurements.targets, measurements.predictions
    if not is_classifier(svm):
        return
    labels = svm.classes_.tolist()
    if np.ptp(predictions) == 0:
        yield Finding(
            "one-class-predicted",
            f"Every training row is predicted as {labels[predictions[0]]!r}.",
            'Raise C, check gamma, and if the classes differ in size set class_weight="balanced".',
        )
    totals = np.bincount(
        targets, measurements.weights * measurements.model.coding.class_weight[targets]
    )
    rarest = int(np.where(totals > 0, totals, np.inf).argmin())
    recall = np.mean(predictions[targets == rarest] == rarest)
    if totals.max() > MOST_IMBALANCE * totals[rarest] and recall < LEAST_RECALL:
        yield Finding(
            "imbalanced",
            f"Class {labels[rarest]!r} has 1/{totals.max() / totals[rarest]:.0f} of the weight "
            f"of the largest, and only {recall:.0%} of its training rows are recognised.",
            'Set class_weight="balanced", and judge the model by balanced accuracy.',
        )


def _fragility(measurements: Measurements) -> Iterator[Finding]:
    if (share := measurements.flip_share) is not None and share > MOST_FLIPS:
        yield Finding(
            "fragile-margin",
            f"Noise of {NOISE:.0%} in the features changes {share:.0%} of the predictions.",
            "Lower C or gamma for a smoother boundary, or add features that part the rows better.",
        )


def _definiteness(measurements: Measurements) -> Iterator[Finding]:
    sample = measurements.kernel_sample
    eigenvalues = np.linalg.eigvalsh((sample + sample.T) / 2)
    if eigenvalues[0] < LEAST_EIGENVALUE * np.abs(eigenvalues).max():
        yield Finding(
            "kernel-not-psd",
            f"The kernel matrix of {len(sample)} rows has an eigenvalue of {eigenvalues[0]:.2g}, "
            "so the problem may have several "
            "optima and the margin has no meaning.",
            'Use kernel="rbf", or "poly" with coef0 of 0 or more. A matrix of your own can have '
            "its negative eigenvalues set to zero.",
        )
