"""Models as LIBSVM's text files."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

from fastsmo._estimators.base import SVM, model_of
from fastsmo._training.multiclass import to_dual_coef
from fastsmo.io._files import PathLike, replacing
from fastsmo.io._libsvm import KERNELS, TYPES, file_pairs, is_libsvm_kernel
from fastsmo.io._steps import split_steps


def write_libsvm_model(model: Any, path: PathLike, *, zero_based: bool = False) -> None:
    """Write a model that LIBSVM's `svm-predict` can read.

    Parameters
    ----------
    model : estimator
        A kernel estimator with a built-in kernel. A classifier needs integer labels, and with over
        two classes the plain one-vs-one vote.
    path : str or path
        If the write fails, an old file there stays whole.
    zero_based : bool, default=False
        Whether column 0 becomes feature 0, as `dump_svmlight_file` has it by default, or feature 1.
    """
    svm, first_index = _check_writable(model), int(not zero_based)
    fitted, coding, kernel = model_of(svm).decision, model_of(svm).coding, svm.kernel_
    if len(getattr(svm, "probA_", ())) and not coding.by_probability:
        warnings.warn(
            "This model's labels follow its class weights, but LIBSVM's format cannot say so. "
            "Labels can change with svm-predict -b 1, or after read_libsvm_model.",
            stacklevel=2,
        )
    kind = next((name for name, kind in TYPES.items() if isinstance(svm, kind)), None)
    header: dict[str, Any] = {
        "svm_type": [kind or ("c_svc" if is_classifier(svm) else "epsilon_svr")],
        "kernel_type": [name for name, ours in KERNELS.items() if ours == kernel.name],
        **{key: [getattr(kernel, key)] for key in kernel.shape_names},
        "nr_class": [len(svm.classes_) if is_classifier(svm) else 2],
        "total_sv": [len(fitted.support)],
        "rho": -fitted.intercept,
    }
    vectors = sp.csr_array(fitted.vectors, dtype=float)
    if is_classifier(svm) and len(svm.classes_) == 1:
        header |= {"rho": [], "label": svm.classes_.astype(int)}
        header |= dict.fromkeys(["probA", "probB"] * len(svm.probA_), ()) | {"nr_sv": [0]}
        dual = np.zeros((0, 0))
    elif is_classifier(svm):
        n_classes = len(svm.classes_)
        order = coding.label_order
        order = np.arange(n_classes)[:: -1 if n_classes == 2 else 1] if order is None else order
        (pairs, signs), in_file = file_pairs(order), np.argsort(order)[fitted.labels]
        rows = np.argsort(in_file, kind="stable")
        coefficients = (sp.diags_array(signs) @ fitted.coefficients[pairs])[:, rows]
        vectors, dual = vectors[rows], to_dual_coef(coefficients, in_file[rows], n_classes)
        header |= {
            "rho": -signs * fitted.intercept[pairs],
            "label": svm.classes_[order].astype(int),
        }
        if len(getattr(svm, "probA_", ())):
            flips = signs * (-1 if n_classes == 2 else 1)
            header |= {"probA": svm.probA_[pairs], "probB": flips * svm.probB_[pairs]}
        header["nr_sv"] = svm.n_support_[order]
    else:
        dual = fitted.coefficients.toarray()
    with replacing(path) as file:
        for key, values in header.items():
            file.write(f"{key} {' '.join(map(str, np.asarray(values).tolist()))}\n".encode())
        file.write(b"SV\n")
        for row, own in enumerate(dual.T.tolist()):
            span = slice(*vectors.indptr[row : row + 2])
            indices, values = (vectors.indices[span] + first_index).tolist(), vectors.data[span]
            entries = map("{}:{!r}".format, indices, values.tolist())
            file.write(" ".join([*map(repr, own), *entries, "\n"]).encode())


def _check_writable(model: Any) -> Any:
    earlier, svm = split_steps(model)
    if not isinstance(svm, SVM):
        raise ValueError(f"LIBSVM's format cannot hold a {type(svm).__name__}.")
    labels, fault, coding = getattr(svm, "classes_", np.zeros(0)), None, model_of(svm).coding
    if earlier:
        fault = (
            "a scaler or any other step. Transform the rows first, and write the estimator alone"
        )
    elif coding.n_outputs:
        fault = "several columns of y"
    elif not hasattr(svm, "kernel_"):
        fault = 'a linear estimator. Use kernel="linear"'
    elif not svm.kernel_.has_vectors:
        fault = "a precomputed kernel's rows"
    elif not is_libsvm_kernel(svm.kernel_):
        fault = f"the kernel {svm.kernel_!r}"
    elif not all(
        type(v) in (int, float) and v % 1 == 0 and abs(v) < 2**31 for v in labels.tolist()
    ):
        fault = f"the labels {labels}. It takes only 32-bit integers"
    elif len(labels) > 2 and (not coding.is_paired or coding.rule.is_dag):
        fault = 'one-vs-rest or a DAG. Use multiclass="ovo"'
    elif len(labels) > 2 and svm.break_ties:
        fault = "break_ties=True"
    elif len(getattr(svm, "probA_", ())) and not coding.live.all():
        fault = "probabilities for a class that had no weight"
    if fault:
        raise ValueError(f"LIBSVM's format cannot hold {fault}.")
    return svm
