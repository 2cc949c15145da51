"""Follows a vector through an expression, to the products in which other variables multiply it.

A non-centred effect z is redundant as a parameter: whatever multiplies it can change, and z can
undo the change. Two kinds of product show that by their form alone.

- The product has no more elements than z has, as ``cholesky(cov) @ z``. Any change is then undone.
- The other factor is *scalable*: some variables can multiply it by a constant, as in
  ``tau * x * z[group]``. A factor such as ``exp(-rate * time)`` is not.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from ppmle.algebra.node import Node, walk
from ppmle.algebra.primitives.primitive import PRIMITIVES, ArrayPrimitive

Names = frozenset[str]

_PRODUCTS = ("mul", "times", "div", "inner", "matmul", "solve")
_SUMS = ("add", "sub", "concat")
_SUMS_OVER_DESIGN = ("inner", "matmul")
_VIEWS = ("reshape", "broadcast", "transpose", "take")
_LINEAR = (*_VIEWS, "scatter", "neg", "sum", "cumsum")
_LOOPS = ("loop", "map")
_POWERS = ("abs", "sqrt", "square", "pow", "cholesky")
_NONE: Names = frozenset()


@dataclass(frozen=True)
class Path:
    """What has been done to a vector on its way to some expression, all of it linear.

    Attributes
    ----------
    through_design
        Whether its elements were summed with a design matrix's columns, as coefficients are.
    addends
        The other variables that were added to it.
    """

    through_design: bool = False
    addends: Names = _NONE


@dataclass(frozen=True)
class Product:
    """Where a vector first meets other variables, as a factor.

    Attributes
    ----------
    others
        The variables in the other factor.
    scales
        Those of them that can scale it.
    size
        The number of values that the vector must match, to undo any change in the other factor.
    """

    node: Node
    path: Path
    others: Names
    scales: Names
    size: int


@dataclass
class Uses:
    """A vector's first ``products``, and whether it ``escapes``: has an effect in another way."""

    products: list[Product] = field(default_factory=list)
    escapes: bool = False


class ProductGraph:
    """The products in some expressions.

    Parameters
    ----------
    outputs
        The expressions.
    continuous, simplexes
        The names of the symbols for all the continuous variables, and for those that sum to one.
    """

    def __init__(self, outputs: Sequence[Node], continuous: Names, simplexes: Names) -> None:
        self._outputs = outputs
        self._order = walk(outputs)
        self._continuous = continuous
        self._simplexes = simplexes
        self._is_free_of_data: dict[Node, bool] = {}
        self._scales: dict[Node, Names] = {}
        self._shifts: dict[Node, Names] = {}
        for node in self._order:
            self._is_free_of_data[node] = self._reads_no_data(node)
            self._shifts[node] = self._find_shifts(node)
            self._scales[node] = self._find_scales(node)

    def _reads_no_data(self, node: Node) -> bool:
        """Whether a node is a function of the variables in which no element is set apart."""
        if node.op == "constant":
            return node.number is not None
        operands = _operands(node)
        if node.op == "concat" and any(x.number not in (None, 0) for x in operands):
            return False  # as when the first loading is held at one
        return all(self._is_free_of_data[x] for x in operands)

    def _own_variables(self, node: Node) -> Names:
        """Return the variables of a node that reads no data. A whole simplex cannot grow."""
        names = node.symbols & self._continuous
        return names if node.size == 1 else names - self._simplexes

    def _find_shifts(self, node: Node) -> Names:
        """Return the variables that can add a constant to a node."""
        if self._is_free_of_data[node]:
            return self._own_variables(node)
        if node.op in (*_LINEAR, "add", "sub"):
            return _NONE.union(*(self._shifts[x] for x in _operands(node)))
        return _NONE

    def _find_scales(self, node: Node) -> Names:
        """Return the variables that can multiply a node by a constant."""
        operands = _operands(node)
        if node.op in (*_PRODUCTS, *_LINEAR):
            found = _NONE.union(*(self._scales[x] for x in operands))
            is_one_share = node.size == 1 and self._is_free_of_data[node]
            return found | self._own_variables(node) if is_one_share else found
        if self._is_free_of_data[node]:
            return self._own_variables(node)
        if node.op == "exp":
            return self._shifts[operands[0]]
        if node.op in _POWERS:
            return self._scales[operands[0]]
        if node.op in (*_SUMS, "where"):
            parts = [self._scales[x] for x in operands if x.number != 0]
            return _NONE.union(*parts) if all(parts) else _NONE
        return _NONE

    def uses(self, vector: Node) -> Uses:
        """Follow the symbol ``vector`` for as long as it is only rearranged, or added to."""
        paths = {vector: Path()}
        uses = Uses()
        for node in self._order:
            reached = [x for x in node.args if x in paths]
            if not reached:
                continue
            others = [x for x in _operands(node) if x not in paths and x.number != 0]
            path = _joined([paths[x] for x in reached])
            if self._is_product(node, reached, others, vector):
                uses.products.append(self._product(node, path, others))
                continue
            continued = self._continued(node, path, reached, others)
            if continued is None:
                uses.escapes = True
            else:
                paths[node] = continued
        uses.escapes |= any(x in paths for x in self._outputs)
        return uses

    def _is_product(
        self, node: Node, reached: Sequence[Node], others: Sequence[Node], vector: Node
    ) -> bool:
        if node.op in _LOOPS:  # its body is not read: only its size can show a redundancy
            return any((x.symbols & self._continuous) - vector.symbols for x in others)
        if not _is_linear_in(node, reached) or node.op not in _PRODUCTS:
            return False
        symbols = _NONE.union(*(x.symbols for x in others))
        return bool(symbols & self._continuous) and not symbols & vector.symbols

    def _product(self, node: Node, path: Path, others: Sequence[Node]) -> Product:
        names = _NONE.union(*(x.symbols for x in others)) & self._continuous
        if node.op in _LOOPS:
            initial = node.shape[1] if node.op == "loop" else 0
            return Product(node, path, names, _NONE, node.size - initial)
        return Product(node, path, names, self._scales[others[0]], node.size)

    def _continued(
        self, node: Node, path: Path, reached: Sequence[Node], others: Sequence[Node]
    ) -> Path | None:
        """Return the path to a node that is still linear in the vector, or else None."""
        if node.op in _LOOPS:
            return path
        if not _is_linear_in(node, reached):
            return None
        if node.op in (*_SUMS, "where"):
            added = [self._scales[x] for x in others]
            return Path(path.through_design, path.addends.union(*added)) if all(added) else None
        if any(x.symbols & self._continuous for x in others):
            return None
        return Path(path.through_design or node.op in _SUMS_OVER_DESIGN, path.addends)

    def unscaled(self, stops: Container[Node]) -> Names:
        """Name the variables with an effect outside ``stops`` that no other variable can undo."""
        shielded = {x for x in self._order if x in stops or self._is_redundant_product(x)}
        reached = [x for x in walk(self._outputs, shielded) if x.op == "symbol"]
        return _NONE.union(*(x.symbols for x in reached))

    def _is_redundant_product(self, node: Node) -> bool:
        if node.op not in _PRODUCTS:
            return False
        left, right = node.args
        return bool(self._scales[left] - right.symbols and self._scales[right] - left.symbols)

    def multipliers(self, vector: Node) -> Names:
        """Name the variables that multiply any function of the symbol ``vector``."""
        products = [x for x in self._order if x.op in _PRODUCTS and vector.symbols <= x.symbols]
        factors = [x for node in products for x in node.args if not vector.symbols <= x.symbols]
        return _NONE.union(*(x.symbols for x in factors)) & self._continuous

    def addends(self, vector: Node) -> Names:
        """Name the variables that are added, just as they are, to the symbol ``vector``."""
        terms: dict[Node, Names] = {}
        found = _NONE
        for node in self._order:
            if node.op == "symbol":
                terms[node] = node.symbols & self._continuous
            elif node.op in (*_VIEWS, "neg", "add", "sub"):
                terms[node] = _NONE.union(*(terms.get(x, _NONE) for x in _operands(node)))
                if vector.symbols <= terms[node]:
                    found |= terms[node]
        return found - vector.symbols


def _operands(node: Node) -> list[Node]:
    """Return a node's arguments, less those that only say which elements to pick."""
    if node.op == "where":
        return list(node.args[1:])
    primitive = PRIMITIVES[node.op]
    indices = primitive.indices if isinstance(primitive, ArrayPrimitive) else ()
    return [x for k, x in enumerate(node.args) if k not in indices]


def _is_linear_in(node: Node, reached: Sequence[Node]) -> bool:
    """Whether a node is linear in some of its arguments, taken together."""
    if node.op in ("div", "solve"):
        numerator = node.args[0 if node.op == "div" else 1]
        return list(reached) == [numerator]
    if node.op in _PRODUCTS:
        return len(reached) == 1
    return node.op in (*_LINEAR, *_SUMS, "where") and set(reached) <= set(_operands(node))


def _joined(paths: Sequence[Path]) -> Path:
    addends = _NONE.union(*(path.addends for path in paths))
    return Path(any(path.through_design for path in paths), addends)
