"""A guess at β for problems that lie end to end: looked up, and made feasible."""

from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, internal
from fastsmo._compiled.selection import reaches
from fastsmo._compiled.tiles import Weights


@compiled
def look_up(
    earlier: Weights, first: int, starts: NDArray, vectors: NDArray, zeros: NDArray, found: NDArray
) -> None:
    """Each sample's coefficient in its own problem, where the problems count from `first`.

    `zeros` has a place for each vector, and a last one for the samples whose vector is -1.
    """
    for problem in range(len(starts) - 1):
        terms = range(earlier.starts[first + problem], earlier.starts[first + problem + 1])
        for term in terms:
            zeros[earlier.positions[term]] = earlier.values[term]
        for at in range(starts[problem], min(starts[problem + 1], len(found))):
            found[at] = zeros[vectors[at]]
        for term in terms:
            zeros[earlier.positions[term]] = 0.0


@internal
def make_feasible(
    beta: NDArray, lower: NDArray, upper: NDArray, groups: NDArray, sums: NDArray
) -> None:
    """Clips `beta`, and restores each group's sum by changing few variables."""
    for at in range(len(beta)):
        beta[at] = min(max(beta[at], lower[at]), upper[at])
    for group in range(len(sums)):
        excess, size = -sums[group], 0.0
        for at in range(len(beta)):
            if groups[at] == group:
                excess, size = excess + beta[at], size + abs(beta[at])
        for shrinking_only in True, False:  # coefficients in use give way before new ones are made
            for at in range(len(beta)):
                if abs(excess) <= 1e-14 * size:
                    break
                if groups[at] != group or (shrinking_only and beta[at] * excess <= 0):
                    continue
                stop = 0.0 if shrinking_only else lower[at] if excess > 0 else upper[at]
                is_spent = reaches(beta[at], abs(excess), abs(beta[at] - stop))
                moved = stop if is_spent else beta[at] - excess
                excess, beta[at] = excess - (beta[at] - moved), moved


@compiled
def make_all_feasible(
    beta: NDArray, lower: NDArray, upper: NDArray, groups: NDArray, sums: NDArray, starts: NDArray
) -> None:
    for problem in range(len(sums)):
        own = slice(starts[problem], starts[problem + 1])
        make_feasible(beta[own], lower[own], upper[own], groups[own], sums[problem])
