"""Private names of Numba and scikit-learn stay in one module each, and must still exist."""

import re
from pathlib import Path

import numba
import pytest
from numba.core import compiler, cpu, serialize
from sklearn.model_selection import GridSearchCV, cross_validate

import fastsmo

SOURCES = sorted(Path(fastsmo.__file__).parent.rglob("*.py"))
OF_SKLEARN = "_parameter_constraints _get_param_names _get_scorers _get_routed_params_for_fit"
OF_SKLEARN += " _format_results _select_best_index _check_refit_for_multimetric"


def users(pattern):
    return [path.name for path in SOURCES if re.search(pattern, path.read_text("utf-8"))]


@pytest.mark.parametrize("name", OF_SKLEARN.split())
def test_scikit_learn(name):
    assert hasattr(GridSearchCV, name), f"scikit-learn has lost {name}: mend fastsmo/_sklearn.py"
    assert users(rf"\b{name}\b") == ["_sklearn.py"]


def test_one_module_imports_what_is_private_to_scikit_learn():
    assert users(r"from sklearn[\w.]*(\._| import (\w+, )*_)") == ["_sklearn.py"]


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (compiler.CompileResult, "_rebuild"),
        (compiler.CompileResult, "_reduce"),
        (numba.njit(lambda: 0), "_cache"),
        (cpu.CPUTargetOptions, "_nrt"),
        (serialize, "dumps"),
    ],
)
def test_numba(owner, name):
    assert hasattr(owner, name), f"Numba has lost {name}: mend fastsmo/_compiled/jit.py"
    assert name == "dumps" or users(rf"[.\"]{name}\b") == ["jit.py"]


def test_functions_keep_their_constraints():
    assert hasattr(cross_validate, "_skl_parameter_constraints"), "mend fastsmo/_sklearn.py"
