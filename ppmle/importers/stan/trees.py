"""Questions about a program's syntax tree."""

from collections.abc import Iterator

from lark import Tree

from ppmle.importers.stan.syntax import StanError


def subtrees(tree: Tree, *kinds: str) -> Iterator[Tree]:
    return (each for each in tree.iter_subtrees() if each.data in kinds)


def names_read(tree: Tree) -> set[str]:
    return {str(name.children[0]) for name in subtrees(tree, "name")}


def names_declared(tree: Tree) -> set[str]:
    return {str(each.children[0]) for each in subtrees(tree, "declared", "loop", "each")}


def names_written(tree: Tree) -> set[str]:
    """Return the variables from outside that a statement assigns to."""
    written = {split_indices(each.children[0])[0] for each in subtrees(tree, "assign")}
    return written - names_declared(tree)


def split_indices(tree: Tree) -> tuple[str, list[list[Tree]]]:
    """Return the variable of ``x[i][j, k]``, and the indices in each pair of brackets."""
    if tree.data == "name":
        return str(tree.children[0]), []
    if tree.data != "indexed":
        raise StanError("only a variable, or some of its elements, can be assigned to.")
    name, brackets = split_indices(tree.children[0])
    return name, [*brackets, tree.children[1:]]


def jumps(tree: Tree) -> set[str]:
    """Return those of "return", "break" and "continue" by which a statement can be left."""
    if tree.data == "leave":
        return {"return"}
    if tree.data == "jump":
        return {str(tree.children[0])}
    if tree.data in ("loop", "each", "repeat"):
        return jumps(tree.children[-1]) & {"return"}
    if tree.data in ("block", "branch"):
        return set().union(*(jumps(child) for child in tree.children))
    return set()
