"""Real data sets, from a folder of .npz files. docs/performance.md describes them."""

from functools import lru_cache

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler


@lru_cache(maxsize=1)
def load(folder, name, n_train, n_test=4000):
    """Training rows and targets, then test rows and targets, prepared as is usual for the set."""
    with np.load(folder / f"{name}.npz") as arrays:
        y = np.log(arrays["y"]) if name == "diamonds" else arrays["y"]
        if "X" in arrays:
            X = arrays["X"]
        else:
            X = sp.csr_matrix(
                tuple(arrays[k] for k in ("data", "indices", "indptr")),
                tuple(arrays["shape"]),
                float,
            )
            X = TfidfTransformer().fit_transform(X) if name == "reviews" else X.log1p()
    n_test = min(n_test, len(y) - n_train)
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=n_train, test_size=n_test, random_state=1
    )
    if not sp.issparse(X):
        scaler = StandardScaler().fit(X.astype(float))
        X, X_test = scaler.transform(X.astype(float)), scaler.transform(X_test.astype(float))
    return X, y, X_test, y_test
