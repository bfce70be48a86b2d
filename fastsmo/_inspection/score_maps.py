"""A search's scores, as a heat map or as curves."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmo._inspection.drawing import COLOURS, literal, palette

MOST_WRITTEN_CELLS = 100


def draw_search(ax: Any, settings: list[dict[str, Any]], scores: NDArray, title: str) -> Any:
    def values(name: str) -> list:
        found = [own.get(name, "default") for own in settings]
        return [value if isinstance(value, Real) else str(value) for value in found]

    def varies(name: str) -> bool:
        return len({str(own[name]) for own in settings if name in own}) > 1

    names = [*dict.fromkeys(["C", "nu", "gamma", *(name for own in settings for name in own)])]
    first, *others = [name for name in names if varies(name)] or ["C"]
    if first in ("C", "nu") and "gamma" in others:
        pairs = zip(values("gamma"), values("kernel"), strict=True)
        gammas = ["linear" if kernel == "linear" else gamma for gamma, kernel in pairs]
        _draw_map(ax, *_table(values(first), gammas, scores), title)
        ax.set(xlabel="gamma", ylabel=first)
    else:
        second = "kernel" if "kernel" in others else next(iter(others), "")
        _draw_curves(ax, *_table(values(second), values(first), scores), second)
        ax.set(xlabel=literal(first), ylabel=title)
    ax.set_title("Cross-validated score")
    return ax


def _table(rows: list, columns: list, scores: NDArray) -> tuple[list, list, NDArray]:
    """The distinct rows and columns in order, and the best score in each cell."""
    ys, xs = (sorted(set(side), key=lambda v: (isinstance(v, str), v)) for side in (rows, columns))
    table = np.full((len(ys), len(xs)), np.nan)
    np.fmax.at(table, ([*map(ys.index, rows)], [*map(xs.index, columns)]), scores)
    return ys, xs, table


def _label(value: Any) -> str:
    return literal(value) if isinstance(value, str) else f"{value:.3g}"


def _draw_map(ax: Any, ys: list, xs: list, table: NDArray, title: str) -> None:
    image = ax.imshow(table, cmap="viridis", origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=title)
    for (row, at), score in np.ndenumerate(table):
        if np.isfinite(score) and table.size <= MOST_WRITTEN_CELLS:
            shade = "black" if image.norm(score) > 0.6 else "white"
            ax.text(at, row, f"{score:.3f}", ha="center", va="center", fontsize=7, color=shade)
    row, at = np.unravel_index(np.nanargmax(table), table.shape)
    frame = at + 0.5 * np.array([-1, 1, 1, -1, -1]), row + 0.5 * np.array([-1, -1, 1, 1, -1])
    ax.plot(*frame, color=COLOURS[5], linewidth=2.5, label="best")
    ax.set_xticks(range(len(xs)), [*map(_label, xs)], rotation=45)
    ax.set_yticks(range(len(ys)), [*map(_label, ys)])
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False)


def _draw_curves(ax: Any, ys: list, xs: list, table: NDArray, name: str) -> None:
    is_numeric = all(not isinstance(x, str) and np.isfinite(x) for x in xs)
    places = np.array(xs, float) if is_numeric else np.arange(len(xs))
    for y, scores, colour in zip(ys, table, palette(len(ys)), strict=True):
        label, known = f"{literal(name)} = {_label(y)}" if name else None, np.isfinite(scores)
        ax.plot(places[known], scores[known], "o-", color=colour, label=label)
    row, at = np.unravel_index(np.nanargmax(table), table.shape)
    ax.scatter(places[at], table[row, at], 160, "none", edgecolors=COLOURS[5], label="best")
    if not is_numeric:
        ax.set_xticks(places, [*map(_label, xs)])
    elif places[-1] > 10 * places[0] > 0:
        ax.set_xscale("log")
    ax.legend()
