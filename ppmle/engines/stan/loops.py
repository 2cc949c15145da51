"""Recursions and differential equations in Stan."""

from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.records import Description
from ppmle.engines.printing.code import call, listed
from ppmle.engines.stan.statements import StanPrinter

# The relative and absolute tolerances and the most steps. Stan's defaults give six digits, which
# is fewer than log-likelihoods are compared to.
_SOLVER_SETTINGS = ("1e-11", "1e-13", "100000")


class StanLoopPrinter(StanPrinter):
    """Adds loops to ``StanPrinter``.

    Attributes
    ----------
    slopes
        The body of each differential equation's function, by its signature.
    """

    loops = ("loop", "ode")

    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self.slopes: dict[str, list[str]] = {}

    def is_local(self, x: Expr) -> bool:
        return x.op != "result" and super().is_local(x)

    def _has_container(self, x: Expr) -> bool:
        return x.op == "result" or super()._has_container(x)

    def _variable(self, x: Expr) -> str:
        if x.op != "result":
            return super()._variable(x)
        (loop,) = x.args
        self.local(loop)
        return self.names[loop, x.detail]

    def assign(self, name: str, x: Expr, *, alias: bool) -> None:
        if x.op == "loop":
            self._loop(name, x)
        elif x.op == "ode" and not alias:
            self._solve(name, x)
        else:
            super().assign(name, x, alias=alias)

    def _loop(self, name: str, x: Expr) -> None:
        """Fill an array for each thing that is recorded, in a block that hides the states."""
        loop = x.detail
        args = dict(zip((*loop.states, *loop.rows, *loop.shared), x.args))
        sequences = {symbol: self._variable(args[symbol]) for symbol in loop.rows}
        histories = []
        for k, recorded in enumerate(loop.recorded):
            history = self.names.give((x, k), name)
            kind = self.type_of((loop.steps, *recorded.shape), integer=recorded.integer)
            self.lines.append(f"{kind} {history};")
            histories.append(history)
        step = self.names.give((x, "step"), "t")
        with self.braces("{", list(x.args)):
            for symbol in (*loop.shared, *loop.states):
                self._define(self.code(symbol).text, symbol, args[symbol])
            opening = f"for ({step} in 1:{self.size(loop.steps)}) {{"
            with self.braces(opening, [*loop.recorded, *loop.updates]):
                for symbol in loop.rows:
                    kind = self.type_of(symbol.shape, integer=symbol.integer)
                    row = f"{sequences[symbol]}[{step}]{_turn(symbol)}"
                    self.lines.append(f"{kind} {self.code(symbol).text} = {row};")
                for history, recorded in zip(histories, loop.recorded):
                    value = self._variable(recorded) if recorded.shape else self.code(recorded).text
                    self.lines.append(f"{history}[{step}] = {value}{_turn(recorded)};")
                # Every update reads the old states, so none is stored until all are known.
                following = [self.names.give((state, "next"), "next") for state in loop.states]
                for held, state, update in zip(following, loop.states, loop.updates):
                    self._define(held, state, update)
                for held, state in zip(following, loop.states):
                    self.lines.append(f"{self.code(state).text} = {held};")

    def _define(self, name: str, like: Expr, x: Expr) -> None:
        """Declare a variable with the type of ``like``, and store ``x`` in it."""
        if like.integer and not x.integer:
            raise Untranslatable("a loop whose integer state comes from real arithmetic")
        if x.integer and not like.integer:
            x = Expr("broadcast", (x,), x.shape)  # which is copied element by element, into reals
        self.assign(name, x, alias=True)

    def _solve(self, name: str, x: Expr) -> None:
        equation = x.detail
        y0, theta = (self.container(arg) for arg in x.args)
        times = self.leaf(equation.times).text
        function, data = self._slope(x)
        count, size = map(self.size, x.shape)
        states = self.names.give((x, "states"), "states")
        later = f"to_array_1d({times}[2:])"
        start = [function, y0.text, f"{times}[1]", later]
        solved = call("ode_bdf_tol", *start, *_SOLVER_SETTINGS, theta, *data)
        self.lines.append(f"{self.declared(name, x)};")
        with self.braces("{", []):
            self.lines.append(f"array[{count}] vector[{size}] {states} = {solved.text};")
            self.add_loop(x.shape[:1], lambda i: f"{name}[{i[0].text}] = {states}[{i[0].text}]';")

    def _slope(self, x: Expr) -> tuple[str, list[str]]:
        """Define the function that gives the slope; return its name, and the data that it takes."""
        equation = x.detail
        function = self.names.give((x, "slope"), "slope")
        t, y, theta = (self.code(each).text for each in (equation.t, equation.y, equation.theta))
        with self.apart([equation.slope]) as body:
            result = self.container(equation.slope)
            self.lines.append(f"return {result.text};")
        data = self.mentioned_data(body)
        typed = [f"real {t}", f"vector {y}", f"vector {theta}"]
        typed += [f"{_unsized(self.used_data.get(name))} {name}" for name in data]
        self.slopes[f"vector {function}({listed(*typed)})"] = body
        return function, data


def _turn(row: Expr) -> str:
    """Return the transpose that lies between a vector and a row of a matrix."""
    return "'" if row.ndim == 1 and not row.integer else ""


def _unsized(x: Expr | None) -> str:
    """Print the type of a function's argument. None stands for a length."""
    if x is None:
        return "int"
    element = "int" if x.integer else ("real", "vector", "matrix")[min(x.ndim, 2)]
    axes = x.ndim if x.integer else x.ndim - 2
    return f"array[{',' * (axes - 1)}] {element}" if axes > 0 else element
