"""A coding turns targets into problems, and the machines' values back into answers.

The rules use only operations that an ONNX graph's values have too, so the export runs them as well.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.special import expit

from fastsmo._solvers.formulations import Subsets
from fastsmo._threads import Workers
from fastsmo._training.multiclass import (
    class_pairs,
    incidence,
    pair_index,
    probabilities,
    to_dual_coef,
)

NEVER = -1e30  # the one-vs-rest value of a class that had no weight


class Problems(NamedTuple):
    """Their rows are listed only when their turn comes."""

    sizes: NDArray  # each one's rows
    constants: NDArray  # the decision values of those that have none
    subsets: Callable[[slice], Subsets]  # for a run of problems that have rows
    has_folds: bool = False

    @classmethod
    def single(cls, y: NDArray, weights: NDArray) -> "Problems":
        rows = weights.nonzero()[0]
        subsets = Subsets(np.array([0, len(rows)]), rows, y[rows], own := weights[rows], own)
        return cls(np.array([len(rows)]), np.zeros(1), lambda _: subsets)

    @classmethod
    def join(cls, parts: Sequence["Problems"]) -> "Problems":
        if len(parts) == 1:
            return parts[0]
        starts = [0, *accumulate(len(part.sizes) for part in parts)]

        def subsets(span: slice) -> Subsets:
            first, end = bisect_right(starts, span.start) - 1, bisect_right(starts, span.stop - 1)
            spans = (
                slice(max(0, span.start - starts[at]), min(span.stop, starts[at + 1]) - starts[at])
                for at in range(first, end)
            )
            runs = [part.subsets(own) for part, own in zip(parts[first:end], spans, strict=True)]
            columns = (
                own[0] if own[0] is None else np.concatenate(own) for own in zip(*runs, strict=True)
            )
            return Subsets._make(columns)._replace(starts=np.append(0, sizes[span].cumsum()))

        sizes = np.concatenate([part.sizes for part in parts])
        constants = np.concatenate([part.constants for part in parts])
        return cls(sizes, constants, subsets, parts[0].has_folds)

    def with_folds(self, folds: NDArray) -> "Problems":
        """The same problems, to be calibrated. `folds` has a row for each training row."""

        def subsets(span: slice) -> Subsets:
            return (own := self.subsets(span))._replace(folds=folds[own.samples])

        return self._replace(subsets=subsets, has_folds=True)


class Decisions:
    """The machines' values for some rows, as (machines, rows)."""

    def __init__(self, values: Any, workers: Workers | None = None) -> None:
        self.values, self.workers = values, workers

    def exact(self) -> Any:
        return self.values

    def rough(self) -> Any:
        """Values of which only the signs need be right."""
        return self.exact()

    def chooser(self) -> tuple[Callable[[Any], Any], Any]:
        """A function from a machine for each row to its rough value there; and a zero for each."""
        values = self.rough()
        zeros = (values[0] * 0.0).astype(np.intp)
        return lambda machines: np.take_along_axis(values, machines[None], 0)[0], zeros

    def look_up(self, table: NDArray, indices: Any) -> Any:
        return table[indices]

    def probabilities(self, coding: "Classes") -> Any:
        """(rows, classes), or (rows, labels)."""
        if coding.n_outputs:
            with np.errstate(over="ignore"):
                return expit(self.exact().T * coding.sigmoids[:, 0] + coding.sigmoids[:, 1])
        parts = coding.sigmoids, coding.live, coding.is_paired
        return probabilities(self.exact(), *parts, self.workers or Workers())


class LabelRule(NamedTuple):
    """The choices that can change after a fit."""

    probability: bool = False
    break_ties: bool = False
    is_dag: bool = False
    scores_pairs: bool = False


class Coding:
    """Regression: one machine, whose value is the answer."""

    n_classes, is_paired, is_regression = 1, False, True
    n_outputs = 0  # the columns of y, if it has several

    def parts(self, targets: NDArray, weights: NDArray) -> list["Targets"]:
        """The targets of each column of y."""
        return [Targets(self, targets, weights)]

    def problems(self, targets: NDArray, weights: NDArray) -> Problems:
        return Problems.single(targets, weights)

    def groups(self, targets: NDArray) -> NDArray:
        """Each row's class, by which support vectors are sorted."""
        return np.zeros(len(targets), np.intp)

    def scores(self, decisions: Decisions) -> Any:
        """As `decision_function` gives them."""
        return decisions.exact()[0]

    def predict(self, decisions: Decisions) -> Any:
        return self.scores(decisions)

    def dual_coef(self, coefficients: sp.csr_array, groups: NDArray) -> NDArray:
        return coefficients.toarray()

    def machine_names(self) -> list[str]:
        return [""]


class Outliers(Coding):
    is_regression = False

    def predict(self, decisions: Decisions) -> Any:
        return (self.scores(decisions) > 0).astype(np.intp) * 2 - 1


@dataclass(frozen=True, eq=False)
class Classes(Coding):
    """One machine for each class against the rest. The targets are indices into `classes`."""

    classes: NDArray
    class_weight: NDArray
    live: NDArray  # the classes that had any weight
    by_probability: bool  # whether probabilities, where there are any, decide the label
    sigmoids: NDArray = field(default_factory=lambda: np.zeros((0, 2)))  # slopes and offsets
    label_order: NDArray | None = None  # an imported model breaks ties in its file's order
    rule: LabelRule = LabelRule()  # noqa: RUF009 - it is immutable
    is_regression = False

    @staticmethod
    def kind(n_classes: int, is_paired: bool) -> type["Classes"]:
        return Binary if n_classes <= 2 else OneVsOne if is_paired else Classes

    @classmethod
    def of(cls, classes: NDArray, class_weight: NDArray, totals: NDArray) -> Self:
        """`totals` are the classes' sums of sample weights."""
        # Probabilities follow the real frequencies, so their argmax would undo unequal weights.
        weights = class_weight.tolist()
        is_even = max(weights) - min(weights) <= 1e-9 * max(weights)
        return cls(classes, class_weight, totals * class_weight > 0, is_even)

    @property
    def n_classes(self) -> int:  # type: ignore[override]
        return len(self.classes)

    @property
    def has_probabilities(self) -> bool:
        return self.rule.probability and len(self.sigmoids) > 0

    def with_sigmoids(self, sigmoids: NDArray) -> Self:
        return replace(self, sigmoids=sigmoids)

    @property
    def public_classes(self) -> NDArray:
        return self.classes

    def libsvm_signs(self) -> NDArray:
        """Between a logit's slope and offset, and LIBSVM's A and B for the pair's first class."""
        return np.array([-1.0, 1.0 if self.n_classes == 2 else -1.0])

    def problems(self, targets: NDArray, weights: NDArray) -> Problems:
        rows = (costs := weights * self.class_weight[targets]).nonzero()[0]
        sizes = self.live * (len(rows) * (self.live.sum() > 1))

        def subsets(span: slice) -> Subsets:
            plus = np.arange(self.n_classes)[span]
            samples, starts = np.tile(rows, len(plus)), np.arange(len(plus) + 1) * len(rows)
            positive = targets[samples] == plus.repeat(len(rows))
            return Subsets(starts, samples, positive, weights[samples], costs[samples])

        return Problems(sizes, np.where(self.live, 1.0, NEVER), subsets)

    def groups(self, targets: NDArray) -> NDArray:
        return targets

    def scores(self, decisions: Decisions) -> Any:
        return decisions.exact().T.copy()

    def predict(self, decisions: Decisions) -> Any:
        return decisions.look_up(self.classes, self.indices(decisions))

    def indices(self, decisions: Decisions) -> Any:
        """Each row's label, as its place among the classes."""
        if self.has_probabilities and self.by_probability:
            return decisions.probabilities(self).argmax(axis=1)
        return self._winners(decisions)

    def machine_names(self) -> list[str]:
        return [f"{label} against the rest" for label in self.classes.tolist()]

    def _winners(self, decisions: Decisions) -> Any:
        return decisions.exact().argmax(axis=0)


class OneVsOne(Classes):
    is_paired = True

    def problems(self, targets: NDArray, weights: NDArray) -> Problems:
        rows = (costs := weights * self.class_weight[targets]).nonzero()[0]
        counts = np.bincount(targets[rows], minlength=self.n_classes)
        plus, minus = class_pairs(self.n_classes)
        by_label, ends = rows[targets[rows].argsort(kind="stable")], counts.cumsum().tolist()
        members = [by_label[a:b] for a, b in zip([0, *ends], ends, strict=False)]
        # Where one side is empty, there is no problem to solve, and only a constant answer.
        sizes = (counts[plus] + counts[minus]) * (self.live[plus] & self.live[minus])

        def subsets(span: slice) -> Subsets:
            pairs = zip(plus[span].tolist(), minus[span].tolist(), strict=True)
            samples = np.concatenate([members[label] for pair in pairs for label in pair])
            starts = np.concatenate([[0], sizes[span].cumsum()])
            positive = targets[samples] == plus[span].repeat(sizes[span])
            return Subsets(starts, samples, positive, weights[samples], costs[samples])

        return Problems(sizes, self.live[plus] * 2.0 - 1, subsets)

    def scores(self, decisions: Decisions) -> Any:
        values = decisions.exact()
        return (values if self.rule.scores_pairs else self._ranking(values)).T.copy()

    def dual_coef(self, coefficients: sp.csr_array, groups: NDArray) -> NDArray:
        return to_dual_coef(coefficients, groups, self.n_classes)

    def machine_names(self) -> list[str]:
        first, second = (self.classes[side].tolist() for side in class_pairs(self.n_classes))
        return [*map("{} against {}".format, first, second)]

    def _winners(self, decisions: Decisions) -> Any:
        if self.rule.is_dag:
            return self._walk_dag(*decisions.chooser())
        if self.rule.break_ties:
            return self._ranking(decisions.exact()).argmax(axis=0)
        order = np.arange(self.n_classes) if self.label_order is None else self.label_order
        bonus = -np.argsort(order)[:, None] / self.n_classes  # less than a vote
        return (self._votes(decisions.rough() > 0) + bonus).argmax(axis=0)

    def _votes(self, first_wins: Any) -> Any:
        """(classes, rows) from (pairs, rows). Class c is second in c pairs."""
        return incidence(self.n_classes) @ first_wins + np.arange(self.n_classes)[:, None]

    def _ranking(self, values: Any) -> Any:
        """The votes, plus the summed values squeezed into ±1/3 so as only to break ties."""
        confidence = np.minimum(np.maximum(incidence(self.n_classes) @ values, -1e300), 1e300)
        return self._votes(values >= 0) + confidence / (np.abs(confidence) + 1) / 3

    def _walk_dag(self, value_of: Callable[[Any], Any], first: Any) -> Any:
        """Each row's last class standing, when the first and the last that remain meet in turn.

        See Platt, Cristianini and Shawe-Taylor, "Large margin DAGs for multiclass classification".
        """
        for distance in range(self.n_classes - 1, 0, -1):
            first = first + (value_of(pair_index(first, first + distance, self.n_classes)) <= 0)
        return first


class Binary(Classes):
    """The second class is the positive one. An imported model may have just one class."""

    is_paired, scores, machine_names = True, Coding.scores, Coding.machine_names

    def problems(self, targets: NDArray, weights: NDArray) -> Problems:
        rows = (costs := weights * self.class_weight[targets]).nonzero()[0]
        rows = rows[np.argsort(targets[rows] == 0, kind="stable")]
        parts = rows, targets[rows] > 0, weights[rows], costs[rows]
        subsets = Subsets(np.array([0, len(rows)]), *parts)
        has_minus, has_plus = self.live.tolist()
        sizes = np.array([len(rows) * (has_minus and has_plus)])
        return Problems(sizes, np.array([2.0 * has_plus - 1]), lambda _: subsets)

    def _winners(self, decisions: Decisions) -> Any:
        return (decisions.rough()[0] > 0).astype(np.intp)


class Targets(NamedTuple):
    coding: Any
    values: NDArray  # for each training row
    weights: NDArray

    def problems(self) -> Problems:
        return self.coding.problems(self.values, self.weights)

    def parts(self) -> list["Targets"]:
        return self.coding.parts(self.values, self.weights)

    def take(self, rows: NDArray) -> "Targets":
        return Targets(self.coding, self.values[rows], self.weights[rows])
