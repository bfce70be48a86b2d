"""The values of a tiled kernel on a GPU, from a dense copy of the samples.

A copied row ends with its offset and a 1. With those two swapped on one side, a matrix product
gives the whole argument, v·w + offset(v) + offset(w).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastsmo._compiled.samples import Samples, own_argument, write_dense
from fastsmo._matrix import cut, padded
from fastsmo._operators.computed import Evaluator, Side
from fastsmo._operators.formula import TERMS, run_program
from fastsmo._operators.gpu import GPU
from fastsmo._threads import Workers

if TYPE_CHECKING:
    from fastsmo._operators.tiles import Tiles

UPLOAD_VALUES = 2**20  # in one transfer
GROUP = 8  # features in one pass, where their terms are not products. It also aligns the rows.


def values_on_gpu(gpu: GPU, tiles: Tiles, left: Side, right: Side, workers: Workers) -> Any:
    cupy, (program, far, term) = gpu.cupy, tiles.function
    v, w = (
        gpu.copy_of(samples.norms, partial(_upload, gpu, tiles, samples, workers)).take(rows, 0)
        for samples, rows in (left, right)
    )
    if term is None:
        v[:, -2:] = v[:, :-3:-1].copy()
        argument = v @ w.T
    else:
        argument = _sum_terms(cupy, term, v, w)

    def own(side: Side) -> Any:
        return cupy.asarray(own_argument(*side).astype(tiles.dtype))

    values = run_program(program, argument, lambda: own(left)[:, None], lambda: own(right))

    # Far from the origin, the host measures distances directly. Nearer columns have the value 0.
    if len(rows := np.flatnonzero(left[0].offsets[left[1]] < far)):
        columns = np.flatnonzero(right[0].offsets[right[1]] < far / 2)
        if len(columns):
            sides = (left[0], left[1][rows]), (right[0], right[1][columns])
            places = cupy.asarray(rows[:, None]), cupy.asarray(columns)
            values[places] = cupy.asarray(Evaluator.few_rows(tiles, *sides, {}, workers))
    return values


def _upload(gpu: GPU, tiles: Tiles, samples: Samples, workers: Workers) -> Any:
    n_rows, width = len(samples.norms), padded(tiles.n_features + 2, GROUP)
    copy = gpu.cupy.empty((n_rows, width), tiles.dtype)

    def task(span: slice) -> None:
        dense = workers.scratch("dense", (span.stop - span.start) * width, tiles.dtype)
        dense = dense.reshape(-1, width)
        write_dense(samples, tiles.layout.frame, span.start, dense)
        with gpu.current():
            copy[span] = gpu.cupy.asarray(dense)

    workers.map(task, cut(n_rows, 1 + n_rows * width // UPLOAD_VALUES))
    return copy


def _sum_terms(cupy: Any, term: int, v: Any, w: Any) -> Any:
    v, w = v.T.copy()[:, :, None], w.T.copy()[:, None, :]
    total = v[-2] + w[-2]
    v[-2:] = w[-2:] = 0.0  # the term of two zeros is zero
    for first in range(0, len(v), GROUP):
        _adder(cupy, term)(total, *v[first : first + GROUP], *w[first : first + GROUP])
    return total


@cache
def _adder(cupy: Any, term: int) -> Callable[..., None]:
    def add(total: Any, *features: Any) -> None:
        total += sum(map(partial(TERMS[term], cupy), features[:GROUP], features[GROUP:]))

    return cupy.fuse(add)
