"""A guess at β, made feasible."""

from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled


@compiled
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
                moved = stop if abs(beta[at] - stop) <= abs(excess) else beta[at] - excess
                excess, beta[at] = excess - (beta[at] - moved), moved
