"""The rows of a block's own kernel matrix, each made when SMO first asks for it."""

from typing import Any, NamedTuple

from numba.extending import overload
from numpy.typing import NDArray

from fastsmo._compiled.jit import INTERNAL, pasted, shared
from fastsmo._compiled.kernels import KernelFunction
from fastsmo._compiled.panels import Panel, pack
from fastsmo._compiled.samples import Samples
from fastsmo._compiled.stored import gather
from fastsmo._compiled.tiles import fill_tile


class Computed(NamedTuple):
    """A source that computes rows from the block's samples."""

    function: KernelFunction
    samples: Samples
    members: NDArray
    panel: Panel


class Gathered(NamedTuple):
    """A source that copies rows out of a larger matrix."""

    matrix: NDArray
    rows: NDArray
    columns: NDArray


Source = Computed | Gathered


class BlockRows(NamedTuple):
    matrix: NDArray  # rows in order of first use, so that unused memory is never touched
    place_of: NDArray  # each member's row in `matrix`, or -1; then the number of rows in use


@shared
def lay_out_rows(memory: NDArray, place_of: NDArray, size: int, length: int) -> BlockRows:
    """Room for `size` rows, of which none is made yet."""
    place_of[:size], place_of[size] = -1, 0
    return BlockRows(memory[: size * length].reshape(size, length), place_of[: size + 1])


def _compute(source: Computed, member: int, out: NDArray) -> None:
    samples, members = source.samples, source.members
    row = members[member : member + 1]
    fill_tile(source.function, samples, row, samples, members, source.panel, out)


def _copy(source: Gathered, member: int, out: NDArray) -> None:
    gather(source.matrix[source.rows[member]], source.columns, out)
    for padding in range(len(source.columns), len(out)):
        out[padding] = 0


def _make_row(source: Source, member: int, out: NDArray) -> None:
    """Compiled code gets `_compute` or `_copy`, by the type of the source."""


@overload(_make_row, jit_options=INTERNAL, strict=False)
def _choose_maker(source: Any, member: Any, out: Any) -> Any:
    return _compute if source.instance_class is Computed else _copy


@pasted
def fetch(rows: BlockRows, source: Source, member: int) -> int:
    """Where the member's row is in `rows.matrix`."""
    if rows.place_of[member] < 0:
        rows.place_of[member] = rows.place_of[-1]
        rows.place_of[-1] += 1
        _make_row(source, member, rows.matrix[rows.place_of[member]])
    return rows.place_of[member]


def _repack(source: Computed, members: NDArray) -> Computed:
    pack(source.samples, members, source.panel)
    return Computed(source.function, source.samples, members, source.panel)


def _reindex(source: Gathered, members: NDArray) -> Gathered:
    return Gathered(source.matrix, members, members)


def narrowed(source: Source, members: NDArray) -> Any:
    """The source for these members. Compiled code gets `_repack` or `_reindex`."""


@overload(narrowed, jit_options=INTERNAL, strict=False)
def _choose_narrowing(source: Any, members: Any) -> Any:
    return _repack if source.instance_class is Computed else _reindex
