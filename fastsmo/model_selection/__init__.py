"""Many fits on one data set, which share their work."""

from fastsmo.model_selection._search_cv import SVMSearchCV
from fastsmo.model_selection._validation import (
    cross_val_predict,
    cross_val_score,
    cross_validate,
    permutation_test_score,
)

__all__ = [
    "SVMSearchCV",
    "cross_val_predict",
    "cross_val_score",
    "cross_validate",
    "permutation_test_score",
]
