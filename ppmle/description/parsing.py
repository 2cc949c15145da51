"""Expressions from formulas in Python's notation, so that tables can hold them as text."""

import ast
from collections.abc import Callable, Mapping
from functools import cache, reduce
from math import inf, pi

import numpy as np

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr
from ppmle.description.operations import ALONG, MATRIX, REDUCTIONS

_OPERATORS = {
    **{"Add": "add", "Sub": "sub", "Mult": "mul", "Div": "div", "Pow": "pow", "USub": "neg"},
    **{"Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "Eq": "eq", "NotEq": "ne"},
    **{"And": "and", "Or": "or", "Not": "not"},
}
_CONSTANTS = {"inf": ex.number(inf), "pi": Expr("constant", value=np.asarray(pi), name="pi")}


def pick(x: Expr, position: Expr) -> Expr:
    """Take from the last axis of ``x`` one element for each of ``position``."""
    x = ex.loosen(x) if ex.loosen(x).shape[-1:] == x.shape[-1:] else x
    shape = np.broadcast_shapes(x.shape[:-1], position.shape)
    flat = ex.flatten(ex.broadcast(position, shape))
    if x.ndim == 1:
        return ex.reshape(ex.index(x, [flat]), shape)
    rows = ex.reshape(ex.broadcast(x, (*shape, x.shape[-1])), (*flat.shape, x.shape[-1]))
    counter = Expr("arange", shape=flat.shape, value=np.arange(flat.shape[0]), whole=True)
    return ex.reshape(ex.index(rows, [counter, flat]), shape)


def _padded(before: Expr, x: Expr, after: Expr) -> Expr:
    shape = (*x.shape[:-1], 1)
    return ex.concatenate(ex.broadcast(before, shape), x, ex.broadcast(after, shape))


_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "pick": pick,
    "padded": _padded,
    "column": ex.column,
    "transpose": ex.transpose,
    "length": lambda x: ex.number(x.shape[-1]),
}


@cache
def _statements(formula: str) -> list[ast.stmt]:
    return ast.parse(formula).body


def parse(formula: str, given: Mapping[str, Expr]) -> Expr:
    """Build an expression from a formula such as ``"z = x / s; -z - log(s)"``.

    ``normal.logpdf(y, 0, s)`` is a density, and so are ``logcdf`` and ``logsf``.
    """
    scope = {**_CONSTANTS, **given}
    *assignments, result = _statements(formula)
    for statement in assignments:
        assert isinstance(statement, ast.Assign)
        name = ast.unparse(statement.targets[0])
        scope[name] = ex.named(_build(statement.value, scope), name)
    assert isinstance(result, ast.Expr)
    return _build(result.value, scope)


def _build(tree: ast.expr, scope: Mapping[str, Expr]) -> Expr:
    def apply(op: ast.AST, *operands: ast.expr) -> Expr:
        return ex.apply(_OPERATORS[type(op).__name__], *(_build(x, scope) for x in operands))

    match tree:
        case ast.Constant(value):
            return ex.number(value)
        case ast.Name(name):
            return scope[name]
        case ast.BinOp(left, ast.MatMult(), right):
            return ex.dot(_build(left, scope), _build(right, scope))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return apply(op, left, right)
        case ast.UnaryOp(sign, operand):
            return apply(sign, operand)
        case ast.BoolOp(logic, operands):
            name = _OPERATORS[type(logic).__name__]
            return reduce(lambda a, b: ex.apply(name, a, b), (_build(x, scope) for x in operands))
        case ast.Call(ast.Attribute(ast.Name(family), kind), operands):
            args = [_build(x, scope) for x in operands]
            return ex.node("density", args, ex.common_shape(args), (family, kind))
        case ast.Call(ast.Name(name), operands):
            return _call(name, [_build(x, scope) for x in operands])
    raise SyntaxError(ast.unparse(tree))


def _call(name: str, args: list[Expr]) -> Expr:
    if name in _FUNCTIONS:
        return _FUNCTIONS[name](*args)
    if name in REDUCTIONS or name in ALONG:
        return ex.over_last(name, *args)
    if name in MATRIX:
        return ex.node(name, args, () if name.endswith("det") else args[0].shape)
    return ex.apply(name, *args)
