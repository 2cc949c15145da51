"""Seeded random expressions of every kind of operation, which are finite at every point."""

from math import prod

import numpy as np

from ppmle.description import expressions as ex
from ppmle.description.loops import Loop
from ppmle.description.parsing import parse
from ppmle.description.records import Addend, Description, Parameter

SHAPES = [(), (3,), (2,), (2, 3), (3, 3), (2, 2, 3)]
SYMBOLS = [ex.symbol(f"p{k}", shape) for k, shape in enumerate(SHAPES)]
UNARY = [
    "-x",
    "tanh(x)",
    "sin(x) - cos(x)",
    "x ** 2 / (1 + x ** 2)",
    "(2 + sin(x)) ** -2",
    "sqrt(1 + abs(x))",
    "expit(-x)",
    "softplus(sin(x))",
    "log1p(exp(cos(x)))",
    "lgamma(2 + sin(x))",
    "ndtr(x)",
    "-(-x) ** 2 / (3 + x * x)",
    "sign(x + 0.0123)",
]
BINARY = [
    "x + y",
    "x - (y - 1)",
    "x * sin(y)",
    "x / (2 + cos(y))",
    "(2 + sin(x)) ** tanh(y)",
    "maximum(x, y)",
    "minimum(x, -y)",
    "logaddexp(x, y)",
    "where(x > y + 0.0123, x, 0.5 * y)",
    "where(x > 0.0123 and not y > 0.0123 or y < -1.0123, y, 2)",
]
OVER_AN_AXIS = ["sum", "prod", "max", "min", "logsumexp", "cumsum", "cumprod", "softmax"]


class Builder:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def choice(self, options):
        return options[self.rng.integers(len(options))]

    def build(self, depth, shape=None):
        """Return an expression, of a given shape or of whichever comes."""
        x = self.leaf() if depth == 0 else self.step(depth)
        if shape is None or x.shape == shape:
            return x
        if not x.shape:
            return ex.broadcast(x, shape)
        return ex.gather(x, self.rng.integers(prod(x.shape), size=shape or 1).reshape(shape))

    def leaf(self):
        kind = self.rng.uniform()
        if kind < 0.7:
            return self.choice(SYMBOLS)
        if kind < 0.8:
            return ex.data(self.rng.integers(-2, 4, self.choice(SHAPES[1:])))
        return ex.data(self.rng.normal(size=self.choice(SHAPES[1:])))

    def step(self, depth):
        x = self.build(depth - 1)
        steps = [self.unary, self.binary, self.stack]
        if x.shape:
            steps += [self.over_an_axis, self.index, self.index, self.join, self.rearrange]
            steps += [self.dot, self.loop]
        result = self.choice(steps)(x, depth - 1)
        return result if result.ndim < 4 and prod(result.shape) < 40 else x

    def unary(self, x, depth):
        return parse(self.choice(UNARY), {"x": x})

    def binary(self, x, depth):
        y = self.build(depth, x.shape[self.rng.integers(x.ndim + 1) :])
        return parse(self.choice(BINARY), dict(zip(self.choice(["xy", "yx"]), (x, y))))

    def stack(self, x, depth):
        return ex.concatenate(ex.column(x), ex.column(self.build(depth, x.shape)))

    def join(self, x, depth):
        axis = int(self.rng.integers(x.ndim))
        return ex.on_axis(axis, ex.concatenate, x, self.build(depth, x.shape))

    def over_an_axis(self, x, depth):
        op = self.choice(OVER_AN_AXIS)
        small = ex.apply("sin", x)  # of either sign
        return ex.on_axis(int(self.rng.integers(x.ndim)), lambda y: ex.over_last(op, y), small)

    def index(self, x, depth):
        key = []
        for length in x.shape:
            start = int(self.rng.integers(length))
            stop = int(self.rng.integers(start, length)) + 1
            key.append(self.choice([start, slice(start, stop), slice(start, None), slice(None)]))
        if self.rng.uniform() < 0.3:
            axis = self.rng.integers(x.ndim)
            key[axis] = ex.data(self.rng.integers(x.shape[axis], size=2))
        return ex.index(x, key)

    def rearrange(self, x, depth):
        moved = ex.transpose(x, self.rng.permutation(x.ndim).tolist())
        return self.choice([moved, ex.flatten(moved), ex.reshape(x, moved.shape)])

    def dot(self, x, depth):
        return ex.dot(x, self.build(depth, self.choice([x.shape[-1:], (x.shape[-1], 2)])))

    def loop(self, x, depth):
        """Two states that swap, so that neither may be stored before the other is read."""
        shape = x.shape[1:]
        a, b = (ex.symbol(name, shape) for name in "ab")
        row = ex.Expr("symbol", shape=shape, name="row", integer=x.integer)
        weight = ex.symbol("weight")
        new = parse("sin(weight * a + row) - b / 2", {"a": a, "b": b, "row": row, "weight": weight})
        loop = Loop(x.shape[0], (a, b), (row,), (weight,), (new, a), (new, b))
        starts = [self.build(depth, shape), ex.broadcast(ex.number(1), shape)]
        return self.choice(loop.results([*starts, x, self.build(depth, ())]))


def description(seeds):
    """Return a sum of expressions, in which every element has a weight of its own."""
    terms = []
    for seed in seeds:
        builder = Builder(seed)
        x = builder.build(3)
        weights = ex.data(builder.rng.normal(size=x.shape))
        terms.append(Addend(f"term {seed}", ex.apply("mul", weights, x), None))
    return Description(tuple(map(Parameter, SYMBOLS)), tuple(terms))


def points():
    rng = np.random.default_rng(0)
    return [{x.name: rng.normal(size=x.shape) for x in SYMBOLS} for _ in range(3)]


def total(description, point):
    """Evaluate with no printer: by NumPy, and a plain loop."""
    values = {x: point[x.name] for x in SYMBOLS}
    roots = [term.value for term in description.terms]
    for x in ex.walk(*roots):
        if x.op == "loop":
            values[x] = _history(x.detail, [values[arg] for arg in x.args])
        elif x.op == "result":
            values[x] = values[x.args[0]][x.detail]
        elif x.value is not None:
            values[x] = x.value
        elif x.args:
            values[x] = 1 * ex.compute(x.op, [values[arg] for arg in x.args], x.shape, x.detail)
    return sum(np.sum(values[x]) for x in roots)


def _history(loop, args):
    *states, rows, weight = args
    history = []
    for row in rows:
        known = dict(zip((*loop.states, *loop.rows, *loop.shared), (*states, row, weight)))
        history.append([ex.evaluate(x, known) for x in loop.recorded])
        states = [ex.evaluate(x, known) for x in loop.updates]
    return [np.array(each) for each in zip(*history)]
