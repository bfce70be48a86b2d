"""Docstring passages that several estimators share, so that each is written once."""

from collections.abc import Callable
from inspect import cleandoc
from typing import TypeVar

Documented = TypeVar("Documented", bound=Callable)

PASSAGES = {
    "fit": """
        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_columns)
            The targets. With several columns, each is an output, or for a classifier a label of 0
            or 1, and NaN marks a row that is unknown for that column.
        sample_weight : array-like of shape (n_samples,), default=None
            Scales each row's cost. A negative weight counts as zero.

        Returns
        -------
        self
            The fitted estimator. If the fit fails, the estimator stays as it was.""",
    "rows": """
        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, dense or sparse whatever the training rows were.

        Returns
        -------""",
    "gamma": """
        gamma : {"scale", "auto"} or float, default="scale"
            "scale" suits the spread of its columns, and "auto" is one over their number.""",
    "columns": """
        columns : slice, or list of positions or names, default=None
            The columns of X that it reads. None is all.""",
    "C": """
        C : float, default=1.0
            The cost of a margin violation. A larger C fits the training rows more closely, and
            ``np.inf`` allows no violation.""",
    "kernel": """
        kernel : str, Kernel or callable, default="rbf"
            "rbf", "linear", "poly", "sigmoid", "laplacian", "chi2", "intersection", "tanimoto",
            "minmax", "cosine" or "precomputed"; an object from `fastsmo.kernels`; or a function
            that takes any two sequences of samples, and returns their kernel matrix.""",
    "kernel_shape": """
        degree : int, default=3
            The power of the "poly" kernel, ``(gamma * x.z + coef0) ** degree``.
        gamma : {"scale", "auto"} or float, default="scale"
            The scale of a kernel that is given by name. "scale" is ``1 / (n_features * X.var())``,
            or for "laplacian" and "chi2" the like in their own distance. "auto" is
            ``1 / n_features``.
        coef0 : float, default=0.0
            The constant in "poly" and "sigmoid".""",
    "solver": """
        tol : float, default=1e-3
            The largest KKT gap, in float64, that counts as converged. It shrinks with targets or
            kernel values whose spread is under 1.
        shrinking : bool, default=True
            Whether to set aside rows that have settled. It changes only the time.
        cache_size : float, default=512
            The most memory for kernel values, in MB. It is used only where it saves time.
        verbose : bool, default=False
            Whether to show a progress bar.
        max_iter : int, default=-1
            The most pair updates for each problem. With -1, only a hopeless fit is cut short.
        warm_start : bool, default=False
            Whether `fit` starts from the last solution. That saves steps after a change of C, or
            when rows were appended, and the optimum is the same unless the kernel, like the
            sigmoid, has several.
        device : {"cpu", "cuda"}, default="cpu"
            Where kernel values are computed. "cuda" needs CuPy and an NVIDIA GPU to fit, and its
            model predicts with or without one.""",
    "nystroem": """
        n_components : int, default=1000
            The number of landmarks, drawn from the rows. Time grows with its square.
        C : float, default=1.0
            The weight of the loss against the penalty. A larger C fits the rows more closely.
        tol : float, default=1e-3
            The objective ends within this share of its optimum.
        max_iter : int, default=1000
            The most Newton steps for each problem.
        verbose : bool, default=False
            Whether to show a progress bar.
        random_state : int or RandomState, default=None
            Seeds the choice of landmarks. None is a fixed seed.
        kernel : str or Kernel, default="rbf"
            The kernel to approximate: `SVC`'s, but not "precomputed", a function or `Learned`.""",
    "landmarks": """
        support_ : ndarray of shape (n_components,)
            The training rows that are landmarks.
        support_vectors_ : ndarray or sparse matrix of shape (n_components, n_features)
            Those rows.
        dual_coef_ : ndarray or sparse matrix of shape (n_problems, n_components)
            Their coefficients.
        intercept_ : ndarray of shape (n_problems,)
            The constant in each decision function.
        n_iter_ : int
            The most Newton steps that any problem took.""",
    "structured": """
        C : float, default=1.0
            The weight of the sum of the examples' losses, against the penalty.
        tol : float, default=0.01
            The objective ends within this share of its optimum, by the duality gap.
        max_iter : int, default=1000
            The most passes of the decoder over all the examples.
        warm_start : bool, default=False
            Whether `fit` starts from the last solution.
        verbose : bool, default=False
            Whether to show a progress bar.""",
    "structured_fit": """
        objective_ : float
            ½‖w‖² plus C times the sum of the examples' hinge losses.
        duality_gap_ : float
            The most that is left to gain, as a share of that. At most `tol`, unless `fit` warned.
        n_iter_ : int
            The number of passes.""",
    "window": """
        window : int, default=None
            How many of the latest rows `partial_fit` learns from. None is all of them.""",
    "n_jobs": """
        n_jobs : int, default=None
            The number of threads. None is all cores, or this process's share of them inside a
            joblib worker. It follows the limits of OpenMP, threadpoolctl and Numba.""",
    "validation": """
        estimator : estimator or Pipeline
            One that cannot share work goes to scikit-learn's own function.
        X, y, groups, cv, params
            As in scikit-learn.
        n_jobs : int, default=None
            The number of threads, which by default is the estimator's. Inside
            ``joblib.parallel_config``, the folds are spread over that backend's workers.
        verbose : int, default=0
            Whether to show a progress bar.""",
    "class_weight": """
        class_weight : dict or "balanced", default=None
            Scales the cost for each class. "balanced" gives all classes the same total weight.""",
    "probability": """
        probability : bool, default=False
            Whether to fit `predict_proba`. `predict` then gives the most probable class, unless
            the class weights differ. Those move `predict`, and not the probabilities.""",
    "classifier": """
        multiclass : {"ovo", "ovr", "dag"}, default="ovo"
            With over two classes: a vote among all pairs, one machine for each class against the
            rest, or the pairs as a knock-out.
        decision_function_shape : {"ovr", "ovo"}, default="ovr"
            Whether `decision_function` has a column for each class, or for each pair.
        break_ties : bool, default=False
            Whether decision values break a tied vote. Otherwise the first class wins.
        random_state : int or RandomState, default=None
            Seeds the folds that fit the probabilities. None is a fixed seed.""",
    "linear": """
        C : float, default=1.0
            The weight of the loss against the penalty. A larger C fits the rows more closely.
        tol : float, default=1e-4
            The objective ends within this share of its optimum, by the duality gap.
        fit_intercept : bool, default=True
            Whether to add a constant feature. Its weight is penalised like any other.
        intercept_scaling : float, default=1.0
            The constant feature's value. A larger one lightens the penalty on the intercept.
        dual : "auto" or bool, default="auto"
            Checked as in scikit-learn, but the method is chosen from the shape of the data.
        max_iter : int, default=1000
            The most passes over the rows, or Newton steps, for each problem.
        verbose : int, default=0
            Whether to show a progress bar.
        random_state : int or RandomState, default=None
            Seeds the folds that fit any probabilities. None is a fixed seed.
        warm_start : bool, default=False
            Whether `fit` starts from the last solution. The optimum is the same.""",
    "classes": """
        classes_ : ndarray of shape (n_classes,)
            The labels, sorted.
        class_weight_ : ndarray of shape (n_classes,)
            The weight of each class.
        probA_, probB_ : ndarray of shape (n_problems,)
            The sigmoids behind the probabilities, as in LIBSVM. Empty without ``probability``.""",
    "fitted": """
        kernel_ : Kernel
            The kernel as an object, with its gammas and any learned weights worked out.
        support_ : ndarray of shape (n_vectors,)
            The training rows that are support vectors, sorted by class.
        support_vectors_ : ndarray or sparse matrix of shape (n_vectors, n_features)
            Those rows. Empty for a kernel that is not built in.
        n_support_ : ndarray
            The number of support vectors in each class, or in all.
        dual_coef_ : ndarray or sparse matrix
            Their signed coefficients, in scikit-learn's layout.
        intercept_ : ndarray of shape (n_problems,)
            The constant in each decision function.
        coef_ : ndarray or sparse matrix of shape (n_problems, n_features)
            The weights of the features, for the linear kernel.
        n_iter_ : int, or ndarray of shape (n_problems,) for a classifier
            The number of pair updates.
        kkt_gap_ : ndarray of shape (n_problems,)
            How far each problem can be from its optimum, rounding included. At most `tol`, unless
            `fit` warned.
        objective_ : ndarray of shape (n_problems,)
            The dual objectives, with LIBSVM's sign.
        gap_history_ : ndarray of shape (n_points, 2)
            Steps and gap on the way, for the problem that took the most steps.
        fit_status_ : int
            0 if every problem converged, else 1.""",
}


def documented(item: Documented) -> Documented:
    """Replaces each line `{name}` of the docstring by that passage."""
    lines = cleandoc(item.__doc__ or "").splitlines()
    item.__doc__ = "\n".join(
        cleandoc(PASSAGES[line[1:-1]]) if line.strip("{}") in PASSAGES and line[0] == "{" else line
        for line in lines
    )
    return item
