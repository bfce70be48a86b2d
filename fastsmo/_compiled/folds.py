"""Cross-validation of a classifier, by refitting from its full solution.

A fold's samples stay in the problem with both bounds at zero, so their outputs are kept up to date.
"""

from typing import NamedTuple

from numpy.typing import NDArray

from fastsmo._compiled.feasibility import make_feasible
from fastsmo._compiled.jit import compiled
from fastsmo._compiled.selection import Variables

N_FOLDS = 5


class Folds(NamedTuple):
    fold_of: NDArray
    counts: NDArray  # how much of an observation each sample is
    changes: NDArray  # of each sample's decision value, when its own fold is left out
    zero: NDArray  # the sum of β


@compiled
def leave_out(full: Variables, folds: Folds, fold: int, rest: Variables) -> bool:
    """Makes `rest` the problem without `fold`. False if that changes nothing, or loses a class."""
    matters = has_positive = has_negative = False
    for at in range(len(full.beta)):
        held = folds.fold_of[at] == fold
        rest.lower[at], rest.upper[at] = (0.0, 0.0) if held else (full.lower[at], full.upper[at])
        rest.beta[at] = full.beta[at]
        matters |= held and full.beta[at] != 0
        has_positive |= rest.upper[at] > 0
        has_negative |= rest.lower[at] < 0
    make_feasible(rest.beta, rest.lower, rest.upper, rest.group, folds.zero)
    return matters and has_positive and has_negative


@compiled
def note_changes(full: Variables, folds: Folds, fold: int, output: NDArray) -> None:
    # The intercept can jump by a whole margin between folds, so their means are aligned instead.
    shift = total = 0.0
    for at, count in enumerate(folds.counts):
        shift, total = shift + count * (output[at] - full.output[at]), total + count
    for at in range(len(output)):
        if folds.fold_of[at] == fold:
            folds.changes[at] = output[at] - full.output[at] - shift / total
