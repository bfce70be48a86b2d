"""What work costs, and the choices that follow: the operator, the precision, threads and memory.

Costs are modelled and never measured, so that every run of a fit takes the same path. All are for
one core.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._matrix import Matrix, cut, padded, spread_evenly

if TYPE_CHECKING:
    from fastsmo._operators.base import Operator
    from fastsmo._threads import Workers
    from fastsmo.kernels import Kernel

# Kernel entries, in float32
ENTRY_SECONDS = 0.55e-9  # the formula and the sum
PRODUCT_SECONDS = 0.04e-9  # more, for each stored value of the row
FUNCTION_SECONDS = 20e-9  # an entry from a Python function, as a guess
ENCODING_SECONDS = 2.5e-9  # for each value
STREAM_SECONDS, SCATTER_SECONDS = 0.3e-9, 1e-9  # to read a stored entry in a run, or on its own
EXPENSIVE_ENTRY_SECONDS = 3e-9  # to write and read a stored entry; cheaper ones are recomputed
# SMO
STEP_SECONDS, MEMBER_SECONDS = 80e-9, 0.07e-9  # a pair update: fixed, and per byte of a row
FACE_SECONDS, FACE_FLOP_SECONDS = 40e-6, 0.12e-9  # Newton in a block: fixed, and per multiply-add
BLOCK_SECONDS = 0.02  # then the outer loop gets a turn, to shrink and to see Ctrl-C
OUTER_LOOP_SECONDS = 1e-3  # the least that a problem costs outside a batch
# Linear methods
SPARSE_SECONDS, FULL_SECONDS = 1e-9, 0.4e-9  # for each value in a product
BLAS_FLOP_SECONDS = 1 / 35e9
DESCENT_SECONDS = 100e-9  # for each value, in all the passes of a typical descent
PASS_SECONDS, ITERATION_SECONDS = 20e-6, 30e-6  # fixed: a sweep, and a conjugate-gradient step
NEWTON_SECONDS, INTERIOR_SECONDS = 100e-6, 200e-6  # fixed: a step of each method
HINGE_SECONDS = 100e-9  # more for an interior-point step, for each row
# Threads
SHORTEST_TASK_SECONDS = 150e-6  # waking a thread takes about a third of this
LONGEST_TASK_SECONDS = 0.005  # one thread may wait this long for another
LONGEST_CALL_SECONDS = 0.1  # compiled code cannot see Ctrl-C
TASKS_PER_THREAD = 4  # so that threads end together even when one of them is held up

# Precision
SMALL = 1024  # rows; up to here float32 gains too little, and all is float64
COARSEST_SINGLE = 1e-4  # the relative error of a typical entry, beyond which corrections crawl
SINGLE_RANGE = 1e12  # kernel values within this factor of 1 have squares that float32 holds
DOUBLE_RANGE = 1e145  # the same for float64, for the root of a kernel value
TIGHTEST_SINGLE_TOL = 1e-6  # a tighter `tol` takes more rounds of correction than float32 saves
# Sizes of problems
LARGEST_SMALL = 1536  # variables; up to here, problems are solved in batches and in float64
FEWEST_FOR_WEIGHTS = 2048  # rows; SMO solves a smaller linear problem sooner, as a single block
SHARED = 0.9  # problems with this share of all the rows need much the same entries
ROWS_NEEDED = 768  # a problem with expensive entries computes about this many rows, or all
# A batch's problems have about this many kernel entries: few enough for Ctrl-C, and enough to be
# worth a thread. A problem's fixed costs count as some more.
MOST_ENTRIES, FEWEST_ENTRIES, EXTRA_ENTRIES = 2**23, 2**15, 2**9
MANY_FITS = 50
FOLDS_VARIABLES = 2**14  # of the small folds that share one round of Python
# A GPU
DEVICE_DENSITY = 1 / 32  # of a sparse matrix; an emptier one stays on the CPU
DEVICE_CALL_SECONDS = 2e-3  # the host's threads end a job that is shorter on one core sooner
COPY_SECONDS = 0.8e-9  # to bring an entry to the host
DEVICE_ROWS = 256  # fewer are predicted before the support vectors would have been copied
# Memory
BLOCK_BYTES = 2**25  # of a block's own kernel matrix; more would be slow to revisit
SCRATCH_BYTES = 2**26  # for the blocks of all threads, beyond what `cache_size` has to spare
BLOCKS_SHARE = 0.25  # of `cache_size`, where many solvers have a cache each
WORKSPACE_GROWTH = 1.5  # beside a block's rows, it holds their samples and a factorisation


class Plan(NamedTuple):
    operator: Operator
    for_batches: Operator | None  # the same matrix, if small problems can be solved in batches
    cache_bytes: float  # for each solver
    spare_bytes: float  # for the blocks of all threads


def choose_operator(
    kernel: Kernel, X: Matrix, sizes: NDArray, tol: float, workers: Workers
) -> Operator:
    """The kernel matrix for problems with these numbers of variables.

    It has the lowest precision that can lead to an exact answer.
    """
    n_rows, evaluator = X.shape[0], kernel.evaluator(X)
    largest, seconds = sizes.max(), evaluator.entry_seconds
    if evaluator.is_linear and min(largest, n_rows) > FEWEST_FOR_WEIGHTS:
        by_descent = np.minimum(sizes, n_rows).sum() * evaluator.row_size * DESCENT_SECONDS
        if evaluator.n_features < min(largest, n_rows) or by_descent < n_rows**2 / 2 * seconds:
            return checked(evaluator.exact_operator(X, workers), kernel)
    # Batches need float64. That doubles the cost of entries, which matters if they are expensive.
    extra = n_rows**2 / 2 * seconds * (seconds > EXPENSIVE_ENTRY_SECONDS)
    is_batched = largest <= LARGEST_SMALL and extra < len(sizes) * OUTER_LOOP_SECONDS
    if n_rows > SMALL and tol >= TIGHTEST_SINGLE_TOL and not is_batched:
        operator = evaluator.in_precision(np.float32).operator(X, workers)
        if operator.dtype == np.float64 or suits_single(operator.row_error, operator.column_error):
            return checked(operator, kernel)
        del operator
    return checked(evaluator.operator(X, workers), kernel)


def suits_device(X: Matrix) -> bool:
    """A GPU multiplies the zeros too."""
    return X.size >= DEVICE_DENSITY * X.shape[0] * X.shape[1]


def suits_gpu(n_entries: int, entry_seconds: float) -> bool:
    return n_entries * entry_seconds > DEVICE_CALL_SECONDS


def block_suits_gpu(size: int, entry_seconds: float) -> bool:
    """SMO asks for about half of a block's rows, but a GPU has to send them all."""
    return suits_gpu(size**2, entry_seconds / 2 - COPY_SECONDS)


def checked(operator: Operator, kernel: Kernel) -> Operator:
    largest = operator.row_error.max(), operator.column_error.max()
    if not (largest[0] < DOUBLE_RANGE and largest[1] < DOUBLE_RANGE**2):
        raise kernel.overflow_error()
    return operator


def suits_single(row_error: NDArray, column_error: NDArray) -> bool:
    probe = spread_evenly(len(row_error), 101)
    size, error = (np.sort(own[probe])[len(probe) // 2] for own in (row_error, column_error))
    return bool(
        size**2 > 1 / SINGLE_RANGE
        and row_error.max() < np.sqrt(SINGLE_RANGE)
        and column_error.max() < SINGLE_RANGE
        and error / size < COARSEST_SINGLE
    )


def plan(operator: Operator, sizes: NDArray, cache_bytes: float, workers: Workers) -> Plan:
    """Keeps the expensive entries that the problems share, and splits the rest of the memory."""
    if operator.bytes_to_store:
        n_rows = len(operator.diagonal)
        lengths, is_shared = np.minimum(sizes, n_rows), np.sum(sizes > SHARED * n_rows) > 1
        # Symmetry gives half of the entries. With more features than rows, most rows are vectors.
        needs_most = (lengths * np.minimum(lengths, ROWS_NEEDED)).sum() > n_rows**2 / 2
        is_wanted = is_shared or needs_most or operator.n_features >= n_rows
        if is_wanted and operator.bytes_to_store <= cache_bytes:
            operator = operator.stored(workers)
        elif is_shared:
            operator = operator.cached(np.arange(n_rows), cache_bytes, workers)
    n_solvers = 1 if operator.is_serial else min(len(sizes), workers.n_threads)
    spare = cache_bytes - operator.stored_bytes
    if operator.is_expensive:
        spare *= BLOCKS_SHARE * (n_solvers > 1)
    share = (cache_bytes - spare * operator.is_expensive) / n_solvers
    has_small = sizes.min(where=sizes > 0, initial=LARGEST_SMALL + 1) <= LARGEST_SMALL
    return Plan(operator, operator.for_batches(workers) if has_small else None, share, spare)


def count_workspaces(n_variables: int, spare_bytes: float) -> int:
    """How many threads may solve a block at once."""
    n_bytes = WORKSPACE_GROWTH * min(BLOCK_BYTES, 8 * (n_variables + 64) ** 2)
    return max(1, int((SCRATCH_BYTES + max(0.0, spare_bytes)) / n_bytes))


def bytes_worth_storing(operator: Operator, n_fits: int) -> int:
    """Even cheap entries are worth it, where they stay in cache and many fits read them."""
    n_rows = len(operator.diagonal)
    is_reused = n_fits >= MANY_FITS and n_rows <= LARGEST_SMALL
    return operator.bytes_to_store or is_reused * n_rows * padded(n_rows) * operator.dtype.itemsize


def folds_at_once(sizes: NDArray) -> int:
    """How many folds to solve together, if each has problems with these numbers of variables."""
    return 1 if sizes.max() > LARGEST_SMALL else max(1, FOLDS_VARIABLES // max(1, int(sizes.sum())))


def split(length: int, seconds: float, workers: Workers, multiple: int) -> list[slice]:
    """Cuts a job on `length` items into tasks. With no threads to spare, only Ctrl-C needs them."""
    if seconds < 2 * SHORTEST_TASK_SECONDS:  # even counting the threads would slow such a job
        return [slice(0, length)][:length]
    n_threads = workers.n_threads * (workers.n_idle > 0)
    shared = min(seconds / SHORTEST_TASK_SECONDS, TASKS_PER_THREAD * n_threads)
    return cut(length, int(max(1, shared, seconds / LONGEST_TASK_SECONDS)), multiple)


def group_problems(sizes: NDArray, largest: int, n_helpers: int, n_fits: int = 1) -> list[slice]:
    """Cuts problems into runs: empty ones, batches of up to `largest` variables each, and others.

    `n_helpers` more threads could share them, and each problem is solved `n_fits` times.
    """
    if len(sizes) == 1:
        return [slice(0, 1)]
    is_empty, is_alone = sizes == 0, sizes > largest
    entries = (~is_alone * (sizes**2 + EXTRA_ENTRIES)).cumsum()
    share = entries[-1] / (2 * (1 + n_helpers) if n_helpers else 1)
    batch = (entries - 1) // min(MOST_ENTRIES / n_fits, max(FEWEST_ENTRIES, share))
    is_last = (batch[1:] != batch[:-1]) | (is_empty[1:] != is_empty[:-1])
    ends = [*(np.flatnonzero(is_last | is_alone[1:] | is_alone[:-1]) + 1).tolist(), len(batch)]
    return list(map(slice, [0, *ends], ends))
