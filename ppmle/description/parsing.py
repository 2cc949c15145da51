"""Expressions from formulas in Python's notation, so that tables can hold them as text."""

import ast
from collections.abc import Callable, Mapping
from functools import cache, partial, reduce
from math import inf, pi

import numpy as np

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr
from ppmle.description.operations import ALONG, MATRIX, REDUCTIONS

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.Pow: "pow",
    ast.USub: "neg",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
}
_CONSTANTS = {
    "inf": ex.number(inf),
    "pi": Expr("constant", value=np.asarray(pi), name="pi"),
}


def _pick(x: Expr, position: Expr) -> Expr:
    """Return ``x[..., position]`` row by row: ``position`` broadcasts against the other axes."""
    smallest = ex.unbroadcast(x)
    if smallest.shape[-1:] == x.shape[-1:]:
        x = smallest
    shape = np.broadcast_shapes(x.shape[:-1], position.shape)
    columns = ex.flatten(ex.broadcast(position, shape))
    if x.ndim == 1:
        return ex.reshape(ex.index(x, [columns]), shape)
    height = columns.shape[0]
    width = x.shape[-1]
    matrix = ex.reshape(ex.broadcast(x, (*shape, width)), (height, width))
    rows = Expr("arange", shape=(height,), value=np.arange(height), integer=True)
    return ex.reshape(ex.index(matrix, [rows, columns]), shape)


def _padded(before: Expr, x: Expr, after: Expr) -> Expr:
    """Put one more element at each end of the last axis."""
    shape = (*x.shape[:-1], 1)
    return ex.concatenate(ex.broadcast(before, shape), x, ex.broadcast(after, shape))


# What a formula may call, besides the operations themselves.
_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "pick": _pick,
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

    Parameters
    ----------
    formula
        Any number of assignments, each of which makes a ``named`` value, and then the result. A
        call such as ``normal.logpdf(y, 0, s)`` is a density, and so are ``logcdf`` and ``logsf``.
    given
        What the names in the formula stand for. ``inf`` and ``pi`` are always known.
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
    def build_all(*operands: ast.expr) -> list[Expr]:
        return [_build(operand, scope) for operand in operands]

    match tree:
        case ast.Constant(value):
            return ex.number(value)
        case ast.Name(name):
            return scope[name]
        case ast.BinOp(left, ast.MatMult(), right):
            return ex.dot(*build_all(left, right))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return ex.apply(_OPERATORS[type(op)], *build_all(left, right))
        case ast.UnaryOp(unary, operand):
            return ex.apply(_OPERATORS[type(unary)], _build(operand, scope))
        case ast.BoolOp(connective, operands):
            return reduce(partial(ex.apply, _OPERATORS[type(connective)]), build_all(*operands))
        case ast.Call(ast.Attribute(ast.Name(family), kind), operands):
            args = build_all(*operands)
            return ex.node("density", args, ex.common_shape(args), (family, kind))
        case ast.Call(ast.Name(name), operands):
            return _call(name, build_all(*operands))
    raise SyntaxError(ast.unparse(tree))


def _call(name: str, args: list[Expr]) -> Expr:
    if name in _FUNCTIONS:
        return _FUNCTIONS[name](*args)
    if name in REDUCTIONS or name in ALONG:
        return ex.over_last(name, *args)
    if name in MATRIX:
        shape = () if name in ("det", "logdet") else args[0].shape
        return ex.node(name, args, shape)
    return ex.apply(name, *args)
