"""One pass that tells whether CSR arrays can be used as they are."""

import numpy as np

from fastsmo._compiled.jit import compiled
from fastsmo._compiled.samples import Rows


@compiled
def is_canonical(rows: Rows, n_features: int) -> bool:
    """Whether all rows lie within the arrays, with rising features in range and finite values."""
    n_faults, size = 0, min(len(rows.values), len(rows.features))
    for row, start in enumerate(rows.starts):
        end = rows.ends[row]
        if not 0 <= start <= end <= size or (end > start and rows.features[end - 1] >= n_features):
            return False
        features, values = rows.features[start:end], rows.values[start:end]
        for at in range(len(features) - 1):
            n_faults += features[at] >= features[np.uint64(at + 1)]
        for at in range(len(values)):
            n_faults += not abs(values[at]) < np.inf
    return n_faults == 0
