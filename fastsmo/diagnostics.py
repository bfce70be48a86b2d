"""One call that tells whether a fitted model can be trusted, and what to change."""

import html
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastsmo._estimators.base import SVM, model_of
from fastsmo._estimators.linear import LinearSVM
from fastsmo._inspection.findings import Finding, find_all
from fastsmo._inspection.linear_measurements import LinearMeasurements
from fastsmo._inspection.measurements import KEPT_SHARES, NOISE, Measurements
from fastsmo._inspection.pipelines import unwrap
from fastsmo._threads import Workers

__all__ = ["Finding", "Report", "diagnose"]


@dataclass(frozen=True, repr=False)
class Report:
    """What `diagnose` found. With many classes, the gaps and the margin are the worst machine's.

    Attributes
    ----------
    title : str
        The estimator, and the size of its data.
    findings : list of Finding
        Each has a `code`, a `message` and a `remedy`. Empty for a healthy model.
    kkt_gap : float
        How far the optimality conditions are from holding. At most `tol` once converged. For a
        linear estimator it is the duality gap as a share of the objective, as its `tol` is.
    violations : dict
        How many coefficients are "too small" and "too large", by more than `tol`. Empty for a
        linear estimator.
    duality_gap : float
        The primal objective less the dual one.
    margin : float
        The geometric width 2/‖w‖, in the kernel's space.
    support_share : float
        The share of the rows that are support vectors.
    n_free, n_bounded : int
        The support vectors on the margin, and those within it in any machine.
    worst_machine : str or None
        With many classes, the classes of the machine with the narrowest margin.
    flip_share : float or None
        The share of predictions that small noise changes. None if the kernel is not built in.
    score : float
        On the training rows: accuracy or R². For `OneClassSVM`, agreement with the whole model.
    truncated_scores : dict
        That score with only the largest 0.01, 0.1 and 0.5 of each machine's coefficients.
    """

    title: str
    findings: list[Finding]
    kkt_gap: float
    violations: dict[str, int]
    duality_gap: float
    margin: float
    support_share: float
    n_free: int
    n_bounded: int
    flip_share: float | None
    score: float
    truncated_scores: dict[float, float]
    worst_machine: str | None = None

    def __repr__(self) -> str:
        figures = (f"  {name:22}{value}" for name, value in self._figures().items())
        lines = [self.title, *figures, ""]
        for finding in self.findings:
            text = f"{finding.code}: {finding.message} {finding.remedy}"
            lines.append(textwrap.fill(text, 88, subsequent_indent="  "))
        return "\n".join(lines if self.findings else [*lines, "No findings."])

    def _repr_html_(self) -> str:
        cell, safe = 'style="text-align: left"', html.escape
        figures = "".join(
            f"<tr><th {cell}>{safe(name)}</th><td {cell}>{safe(value)}</td></tr>"
            for name, value in self._figures().items()
        )
        findings = "".join(
            f"<li><b>{safe(one.code)}</b>: {safe(one.message)} <i>{safe(one.remedy)}</i></li>"
            for one in self.findings
        )
        verdict = f"<ul>{findings}</ul>" if findings else "<p>No findings.</p>"
        return f"<div><b>{safe(self.title)}</b>{verdict}<table>{figures}</table></div>"

    def _figures(self) -> dict[str, str]:
        kinds = f"{self.n_free} free, {self.n_bounded} bounded"
        violations = ", ".join(f"{count} {kind}" for kind, count in self.violations.items())
        kept = ", ".join(
            f"{score:.3f} with {share:.0%}" for share, score in self.truncated_scores.items()
        )
        share = self.flip_share
        flips = {} if share is None else {f"flipped by {NOISE:.0%} noise": f"{share:.1%}"}
        return {
            "KKT gap": f"{self.kkt_gap:.2g}" + f" (coefficients: {violations})" * bool(violations),
            "duality gap": f"{self.duality_gap:.2g}",
            "margin": f"{self.margin:.3g}"
            + (f" ({self.worst_machine})" if self.worst_machine else ""),
            "support vectors": f"{self.support_share:.1%} ({kinds})",
            **flips,
            "training score": f"{self.score:.3f}",
            "largest coefficients": kept,
        }


def diagnose(
    model: Any, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
) -> Report:
    """Check a fitted model on its training data.

    Parameters
    ----------
    model : kernel or linear estimator, or a Pipeline that ends in one
    X, y, sample_weight
        As they were passed to `fit`. Only `OneClassSVM` needs no y.

    Returns
    -------
    Report
        Figures recomputed in float64, and findings. It shows as text, or as HTML in a notebook.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastsmo import SVC, diagnose
    >>> X, y = load_wine(return_X_y=True)
    >>> diagnose(SVC().fit(X, y), X, y).findings[0].code
    'unscaled-features'
    """
    svm, rows = unwrap(model, X)
    if not isinstance(svm, SVM):
        name = f"{type(svm).__module__}.{type(svm).__name__}"
        raise ValueError(f"diagnose needs one of fastsmo's estimators, but got {name}.")
    if model_of(svm).coding.n_outputs:
        raise ValueError("diagnose needs a model of one column of y. Fit that column on its own.")
    if not ((is_linear := isinstance(svm, LinearSVM)) or hasattr(svm, "kkt_gap_")):
        raise ValueError(
            "diagnose needs the exact solution of a fit, and a compressed, imported or Nyström "
            "model is not one."
        )
    with Workers(svm.n_jobs) as workers:
        measurements = (LinearMeasurements if is_linear else Measurements).of(
            svm, rows, y, sample_weight, workers
        )
        if not (machines := measurements.machines):
            raise ValueError("diagnose needs a model that has seen two classes.")
        names, n_vectors = measurements.machine_names, len(measurements.bounded)
        narrowest = int(np.argmax([machine.squared_norm for machine in machines]))
        norm, n_bounded = machines[narrowest].squared_norm, int(np.sum(measurements.bounded))
        return Report(
            title=f"{type(svm).__name__} on {len(measurements.weights):,} rows",
            findings=find_all(measurements),
            kkt_gap=max(machine.kkt_gap for machine in machines),
            violations=measurements.violations,
            duality_gap=max(machine.duality_gap for machine in machines),
            margin=float(2 / np.sqrt(norm)) if norm > 0 else np.inf,
            support_share=n_vectors / np.count_nonzero(measurements.weights),
            n_free=n_vectors - n_bounded,
            n_bounded=n_bounded,
            worst_machine=names[narrowest]
            if len(measurements.model.coding.machine_names()) > 1
            else None,
            flip_share=measurements.flip_share,
            score=measurements.score(measurements.predictions),
            truncated_scores={share: measurements.truncated_score(share) for share in KEPT_SHARES},
        )
