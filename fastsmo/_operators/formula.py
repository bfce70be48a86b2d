"""A kernel's formula, written with NumPy's functions, turned into a program for the tiles."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from fastsmo._compiled import kernels as ops

BINARY: dict[Any, int] = {np.add: ops.ADD, np.subtract: ops.SUBTRACT, np.maximum: ops.MAXIMUM}
BINARY |= {np.multiply: ops.MULTIPLY, np.divide: ops.DIVIDE}
UNARY: dict[Any, int] = {np.exp2: ops.EXP2, np.tanh: ops.TANH, np.sqrt: ops.SQRT}
REWRITTEN: dict[Any, Callable[..., Any]] = {
    np.negative: lambda x: x * -1.0,
    np.exp: lambda x: np.exp2(x * ops.LOG2_E),
    np.square: lambda x: x**2,
    np.absolute: lambda x: np.maximum(x, -x),
    np.minimum: lambda x, y: -np.maximum(-x, -y),
}
FUNCTIONS = {code: function for function, code in (BINARY | UNARY).items()}
# One feature's share of a sum, for arrays of the library `xp`.
TERMS: dict[int, Callable[[Any, Any, Any], Any]] = {
    ops.MINIMUM: lambda xp, x, z: xp.minimum(x, z),
    ops.OVERLAP: lambda xp, x, z: (xp.abs(x) + xp.abs(z) - xp.abs(x - z)) / 2,
    ops.HARMONIC: lambda xp, x, z: 2 * x * z / (x + z + ops.TINY),
}


class Expression(NDArrayOperatorsMixin):
    """The instructions that leave a value on the stack, and how deep they fill it."""

    def __init__(self, code: list[tuple[int, int, float]], depth: int = 1) -> None:
        self.code, self.depth = code, depth

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **_: Any) -> Any:
        if function in REWRITTEN:
            return REWRITTEN[function](*inputs)
        first, last = (_expression(one) for one in (inputs[0], inputs[-1]))
        if function in UNARY:
            return Expression([*first.code, (UNARY[function], ops.CONSTANT, 0.0)], first.depth)
        if function is np.power and isinstance(inputs[1], int) and inputs[1] >= 0:
            return Expression([*first.code, (ops.POWER, ops.CONSTANT, inputs[1])], first.depth)
        if function not in BINARY:
            raise ValueError(f"A kernel's formula cannot use {function.__name__} in this way.")
        if function in (np.add, np.multiply) and (last.depth, len(last.code)) > (
            first.depth,
            len(first.code),
        ):
            first, last = last, first
        if len(last.code) == 1:
            return Expression([*first.code, (BINARY[function], *last.code[0][1:])], first.depth)
        code = [*first.code, *last.code, (BINARY[function], ops.POPPED, 0.0)]
        return Expression(code, max(first.depth, last.depth + 1))


def _expression(value: Any) -> Expression:
    return value if isinstance(value, Expression) else Expression([(ops.PUSH, ops.CONSTANT, value)])


INPUTS = [Expression([(ops.PUSH, kind, 0.0)]) for kind in (ops.ARGUMENT, ops.OF_ROW, ops.OF_COLUMN)]


def program_of(formula: Callable[[Any, Any, Any], Any], dtype: np.dtype) -> NDArray:
    result = _expression(formula(*INPUTS))
    if result.depth > ops.STACK_DEPTH:
        raise ValueError("A kernel's formula is nested too deeply. Put its longer operands first.")
    # The stack starts with the argument on top. No constant may round to zero, as it may divide.
    code, tiny = result.code[result.code[0] == INPUTS[0].code[0] :], float(np.finfo(dtype).tiny)
    code = [(*head, tiny if 0 < constant < tiny else constant) for *head, constant in code]  # type: ignore[misc]
    return np.array(code, float).reshape(-1, 3)


def run_program(program: NDArray, argument: Any, of_rows: Callable, of_columns: Callable) -> Any:
    """The program's value for whole arrays. The rows' own arguments are asked for if needed."""
    stack = [argument]
    operands = {ops.ARGUMENT: lambda: argument, ops.POPPED: stack.pop}
    operands |= {ops.OF_ROW: of_rows, ops.OF_COLUMN: of_columns}
    for operation, kind, constant in program.tolist():
        operand = constant if kind == ops.CONSTANT else operands[kind]()
        if operation == ops.PUSH:
            stack.append(operand)
        elif operation == ops.POWER:
            stack[-1] = stack[-1] ** int(constant)
        else:
            function = FUNCTIONS[operation]
            stack[-1] = function(*(stack[-1], operand)[: function.nin])
    return stack[-1]
