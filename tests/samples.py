"""Seeded data of the shapes that users bring, and a measure of the memory that they take."""

import signal
import tracemalloc
from contextlib import contextmanager

import numpy as np
import scipy.sparse as sp


def blobs(n_rows=300, n_features=5, n_classes=2, seed=0, separation=1.5):
    """Overlapping classes."""
    random = np.random.default_rng(seed)
    y = random.permutation(n_rows) % n_classes
    centres = random.normal(size=(n_classes, n_features)) * separation / np.sqrt(n_features)
    return centres[y] + random.normal(size=(n_rows, n_features)), y


def curve(n_rows=300, n_features=4, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_features))
    return X, np.sin(X[:, 0]) + X[:, -1] / 2 + random.normal(0, 0.2, n_rows)


def sine(n_rows=200, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-3, 3, (n_rows, 1))
    return X, np.sin(X[:, 0]) + random.normal(0, 0.1, n_rows)


def one_hot(n_rows=300, seed=0):
    """Standardised categories beside one numeric column."""
    random = np.random.default_rng(seed)
    codes = random.integers(6, size=(n_rows, 4))
    X = np.c_[np.eye(6)[codes].reshape(n_rows, -1), random.normal(size=n_rows)]
    y = codes[:, 0] + 2 * X[:, -1] + random.normal(size=n_rows) > 2.5
    return (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9), y.astype(int)


def documents(n_rows=300, n_words=3000, length=30, n_classes=2, seed=0):
    """Word counts with a long tail, as CSR rows of unit length."""
    random = np.random.default_rng(seed)
    y = random.permutation(n_rows) % n_classes
    words = (n_words ** random.random((n_rows, length))).astype(int)
    words = np.where(random.random(words.shape) < 0.15, words + 7 * y[:, None], words) % n_words
    rows = np.repeat(np.arange(n_rows), length).astype(np.int32)
    entries = np.ones(words.size), (rows, words.ravel().astype(np.int32))
    X = sp.csr_matrix(entries, (n_rows, n_words))
    return sp.csr_matrix(X.multiply(1 / sp.linalg.norm(X, axis=1)[:, None])), y


def chains(n_sequences=100, longest=8, n_labels=3, n_features=4, seed=0):
    """Noisy views of labels that mostly count upwards."""
    random = np.random.default_rng(seed)
    centres = random.normal(size=(n_labels, n_features)) * 1.5 / np.sqrt(n_features)
    lengths = random.integers(1, longest + 1, n_sequences)
    steps = (random.choice([1, 2], length, p=[0.9, 0.1]) for length in lengths)
    y = [(random.integers(n_labels) + own.cumsum()) % n_labels for own in steps]
    return [centres[own] + random.normal(size=(len(own), n_features)) for own in y], y


@contextmanager
def hearing_ctrl_c():
    """A shell starts its background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def peak_megabytes(work, warm_up=True):
    """The most that is allocated at once, whether or not it is ever touched."""
    if warm_up:  # compiling is not part of it
        work()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
