"""The slow, obvious oracle. It shares no code with the package."""

from itertools import combinations

import clarabel
import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist


def dense(matrix):
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, dtype=float)


def ratio(top, bottom, empty):
    return np.where(bottom != 0, top / bottom, empty)


OTHER_KERNELS = {
    "laplacian": lambda a, B, gamma: np.exp(-gamma * np.abs(a - B).sum(axis=1)),
    "chi2": lambda a, B, gamma: np.exp(-gamma * ratio((a - B) ** 2, a + B, 0).sum(axis=1)),
    "intersection": lambda a, B, _: np.minimum(a, B).sum(axis=1),
    "tanimoto": lambda a, B, _: ratio(B @ a, a @ a + (B * B).sum(axis=1) - B @ a, 1),
    "minmax": lambda a, B, _: ratio(np.minimum(a, B).sum(axis=1), np.maximum(a, B).sum(axis=1), 1),
    "cosine": lambda a, B, _: ratio(B @ a, np.linalg.norm(a) * np.linalg.norm(B, axis=1), 0),
}


def kernel(name, A, B, gamma=1.0, degree=3, coef0=0.0):
    A, B = dense(A), dense(B)
    if name == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if name in OTHER_KERNELS:
        with np.errstate(invalid="ignore"):
            return np.array([OTHER_KERNELS[name](a, B, gamma) for a in A])
    if name == "linear":
        return A @ B.T
    argument = gamma * A @ B.T + coef0
    return argument**degree if name == "poly" else np.tanh(argument)


def extremes(residual, beta, lower, upper):
    slack = 1e-9 * np.abs(beta).max(initial=0)
    assert np.all(beta >= lower - slack)
    assert np.all(beta <= upper + slack)
    top = residual[beta < upper - slack].max(initial=-np.inf)
    return top, residual[beta > lower + slack].min(initial=np.inf)


def solve(K, problem, tol=1e-9):
    """One maximal violating pair at a time, with every residual computed afresh."""
    own = np.tile(problem.samples, len(problem.target) // len(problem.samples))
    K, beta = K[np.ix_(own, own)], problem.start.copy()
    while True:
        residual, pairs = problem.target - K @ beta, []
        for group in set(problem.group):
            rising = np.where((problem.group == group) & (beta < problem.upper), residual, -np.inf)
            falling = np.where((problem.group == group) & (beta > problem.lower), residual, np.inf)
            pairs.append((rising.max() - falling.min(), rising.argmax(), falling.argmin()))
        gap, i, j = max(pairs)
        if gap <= tol:
            return beta, beta @ K @ beta / 2 - problem.target @ beta
        step = gap / max(K[i, i] + K[j, j] - 2 * K[i, j], 1e-12)
        step = min(step, problem.upper[i] - beta[i], beta[j] - problem.lower[j])
        beta[i] = min(beta[i] + step, problem.upper[i])
        beta[j] = max(beta[j] - step, problem.lower[j])


def model_kernel(model, A, B, X_train):
    gamma = model.gamma
    if isinstance(gamma, str):
        gamma = 1 / X_train.shape[1] / ((dense(X_train).var() or 1) if gamma == "scale" else 1)
    return kernel(model.kernel, A, B, gamma, model.degree, model.coef0)


def machine_coefficients(model):
    """(problems, support vectors), from the public attributes."""
    dual = dense(model.dual_coef_)
    if len(dual) == 1 or model.multiclass == "ovr":
        return dual
    label = np.repeat(np.arange(len(model.classes_)), model.n_support_)
    pairs = combinations(range(len(model.classes_)), 2)
    return np.array([(label == a) * dual[b - 1] + (label == b) * dual[a] for a, b in pairs])


def decision_values(model, X, X_train):
    """(rows, problems), from the public attributes."""
    values = model_kernel(model, X, dense(model.support_vectors_), X_train)
    return values @ machine_coefficients(model).T + model.intercept_


def machine_signs(model, y):
    classes = model.classes_
    if len(classes) == 2:
        return [np.where(y == classes[1], 1.0, -1.0)]
    if model.multiclass == "ovr":
        return [np.where(y == label, 1.0, -1.0) for label in classes]
    return [1.0 * (y == a) - (y == b) for a, b in combinations(classes, 2)]


def kkt_gap(model, X, y=None, sample_weight=None):
    """The worst gap of a fitted kernel estimator, in float64. Fails if a constraint is broken."""
    weights = np.ones(X.shape[0]) if sample_weight is None else np.maximum(sample_weight, 0)
    betas = np.zeros((len(model.intercept_), X.shape[0]))
    betas[:, model.support_] = machine_coefficients(model)
    values, zero = decision_values(model, X, X).T, np.zeros(X.shape[0])
    total = model.nu * weights.sum() if hasattr(model, "offset_") else 0
    assert np.allclose(betas.sum(axis=1), total, rtol=0, atol=1e-9 * (1 + np.abs(betas).sum()))

    def gap(residual, beta, lower, upper):
        """The residuals include the intercept, so zero must lie between the extremes."""
        top, bottom = extremes(residual, beta, lower, upper)
        return max(top, 0) - min(bottom, 0)

    if hasattr(model, "offset_"):
        return gap(-values[0], betas[0], zero, weights)
    if not hasattr(model, "classes_"):
        error, costs = y - values[0], np.where(weights > 0, model.C, 0) * weights
        up, down = np.maximum(betas[0], 0), np.minimum(betas[0], 0)
        if hasattr(model, "epsilon"):
            residual = np.r_[error - model.epsilon, error + model.epsilon]
            return gap(residual, np.r_[up, down], np.r_[zero, -costs], np.r_[costs, zero])
        used = np.abs(betas).sum() / (model.nu * costs.sum())
        assert used < 1 + 1e-9
        if used < 1 - 1e-9:  # the two sides overlap, so the tube has no width
            return gap(error, betas[0], -costs, costs) / 2
        sides = extremes(error, up, zero, costs), extremes(error, down, -costs, zero)
        return max(0, *(top - bottom for top, bottom in sides))

    gaps, by_class = [], model.class_weight_[np.searchsorted(model.classes_, y)]
    for sign, beta, value in zip(machine_signs(model, y), betas, values, strict=True):
        costs = np.where(sign * weights != 0, getattr(model, "C", 1), 0) * weights * by_class
        lower, upper = np.where(sign < 0, -costs, 0), np.where(sign > 0, costs, 0)
        if hasattr(model, "C"):
            gaps.append(gap(sign - value, beta, lower, upper))
            continue
        unit = np.abs(beta).sum() / (model.nu * weights[sign != 0].sum())
        for own in sign > 0, sign < 0:
            residual = (sign - value)[own] / unit
            gaps.append(gap(residual, beta[own] / unit, lower[own], upper[own]))
    return max(gaps)


def linear_objective(model, X, y, sample_weight=None):
    """LIBLINEAR's primal objective, summed over the problems. The intercept is penalised."""
    coef = np.atleast_2d(dense(model.coef_))
    intercept = np.broadcast_to(model.intercept_, len(coef))
    weights, scores = np.c_[coef, intercept / model.intercept_scaling], X @ coef.T + intercept
    costs = model.C * (np.ones(len(y)) if sample_weight is None else sample_weight)
    if getattr(model, "multi_class", "") == "crammer_singer":
        if len(coef) == 1:  # the difference of two opposite vectors
            weights, scores = np.r_[-weights, weights] / 2, np.c_[-scores, scores] / 2
        truth = y[:, None] == model.classes_
        losses = (scores - scores[truth][:, None] + ~truth).max(axis=1, keepdims=True)
        return (weights**2).sum() / 2 + costs @ losses[:, 0]
    if hasattr(model, "epsilon"):
        losses = np.maximum(np.abs(y[:, None] - scores) - model.epsilon, 0)
    else:
        signs = np.where(y[:, None] == model.classes_[-len(coef) :], 1, -1)
        losses = np.maximum(1 - signs * scores, 0)
    losses = losses**2 if "squared" in model.loss else losses
    is_l1 = getattr(model, "penalty", "") == "l1"
    return (np.abs(weights).sum() if is_l1 else (weights**2).sum() / 2) + (costs @ losses).sum()


def linear_lower_bound(model, X, y, sample_weight=None):
    """The dual objective of a model with one problem, maximised by a general convex solver."""

    A = np.c_[dense(X), np.full(len(y), model.intercept_scaling)]
    (n, d), costs = A.shape, model.C * (np.ones(len(y)) if sample_weight is None else sample_weight)
    if hasattr(model, "epsilon"):
        A, reach = np.r_[A, -A], np.r_[y, -y] - model.epsilon
        costs, n = np.tile(costs, 2), 2 * n
    else:
        A, reach = A * np.where(y == model.classes_[1], 1, -1)[:, None], np.ones(n)
    is_l1, ridge = getattr(model, "penalty", "") == "l1", ("squared" in model.loss) / (2 * costs)
    # The unknowns are α, and then Aᵀα.
    of_alpha, of_pull = sp.eye(n, n + d), sp.eye(d, n + d, n)
    limits = [(-of_alpha, np.zeros(n))] + [(of_alpha, costs)] * (not ridge.any())
    limits += [(of_pull, np.ones(d)), (-of_pull, np.ones(d))] * is_l1
    matrices, bounds = zip((sp.hstack([A.T, -sp.eye(d)]), np.zeros(d)), *limits, strict=True)
    cones = [clarabel.ZeroConeT(d), clarabel.NonnegativeConeT(sum(map(len, bounds)) - d)]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs = False, 1e-12
    curvature = sp.diags(np.r_[ridge, np.full(d, 1.0 - is_l1)], format="csc")
    problem = curvature, np.r_[-reach, np.zeros(d)], sp.vstack(matrices, "csc"), np.hstack(bounds)
    alpha = np.array(clarabel.DefaultSolver(*problem, cones, settings).solve().x[:n])
    alpha = alpha.clip(0, np.inf if ridge.any() else costs)
    alpha /= max(1, is_l1 * np.abs(alpha @ A).max())
    return alpha @ (reach - ridge * alpha / 2) - (not is_l1) * np.sum((alpha @ A) ** 2) / 2
