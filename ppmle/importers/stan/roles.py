"""Decides whether an addend that no variable accounts for is likelihood or prior.

A density check cannot see a wrong role, so a role is given only where the program shows it. Any
other is left in doubt, and ``fit`` then asks.
"""

from collections.abc import Sequence

from ppmle.importers.stan.addends import TargetTerm
from ppmle.importers.stan.running import StanRun
from ppmle.importers.stan.values import Names, cells_of

CONSTANT = "constant"  # the role of an addend that can be left out


class RoleFinder:
    """The roles of the ``others``, given the addends that are densities of data, and those data."""

    def __init__(
        self,
        run: StanRun,
        others: Sequence[TargetTerm],
        named: Sequence[TargetTerm],
        outcomes: Names,
    ) -> None:
        self._run = run
        self._parameters = frozenset(run.parameters)
        self._arrays = frozenset(each.name for each in run.data if each.values.ndim)
        unnamed = [addend for addend in others if self._is_of_data(addend)]
        of_data = [*named, *unnamed]
        self._loops = {addend.frame.loop for addend in of_data if addend.frame.loop.is_loop}
        variates = [x for addend in unnamed for x in addend.value.variates if self._is_data(x)]
        self.outcomes = outcomes.union(*variates)
        self._statements = {addend.statement for addend in of_data}
        self.latent = frozenset().union(*(self._effects(addend) for addend in others))
        if not of_data:
            self._statements = self._written_out(others)

    def _is_data(self, variate: Names) -> bool:
        return bool(variate) and not variate & self._parameters

    def _is_of_data(self, addend: TargetTerm) -> bool:
        """Whether it holds a density of data. A tail alone may only be normalising something."""
        if addend.purpose in ("constraint", "jacobian"):
            return False
        if addend.rows is not None and addend.rows.kind != "lpdf":
            return False
        return any(map(self._is_data, addend.value.variates))

    def _written_out(self, others: Sequence[TargetTerm]) -> set[int]:
        """Return the statements of a likelihood that names no data left of a bar.

        Those that read arrays of data are it, provided that they all read the same one.
        """
        reading = [x for x in others if not x.purpose and not self.is_of_parameters(x)]
        arrays = [(x.value.reads | x.selected_by) & self._arrays for x in reading]
        if not any(arrays) or not frozenset.intersection(*filter(None, arrays)):
            return set()
        return {addend.statement for addend, own in zip(reading, arrays) if own}

    def is_of_parameters(self, addend: TargetTerm) -> bool:
        """Whether every density in it is of parameters, with no array of data left of the bar."""
        variates = addend.value.variates
        if self._is_of_elements(addend):
            return True
        return bool(variates) and all(
            x & self._parameters and not x & self._arrays for x in variates
        )

    def _is_of_elements(self, addend: TargetTerm) -> bool:
        """Whether it is a density of parameters as they were declared."""
        rows = addend.rows
        if rows is None or rows.kind != "lpdf" or rows.variate.known is not None:
            return False
        owners = set(self._run.owners_of(cells_of(rows.variate)).ravel())
        names = {self._run.owners[i].declared.name if i >= 0 else "" for i in owners}
        return names <= self._parameters

    def _left_and_right(self, addend: TargetTerm) -> tuple[Names, Names]:
        """Return the parameters left of the bar, and the others that it reads."""
        left = frozenset().union(*addend.value.variates) & self._parameters
        if addend.rows is not None and self._is_of_elements(addend):
            owners = set(self._run.owners_of(addend.rows.variate.cells).ravel())
            left = frozenset(self._run.owners[i].declared.name for i in owners)
            return left, self._run.parameters_in(*addend.rows.arguments) - left
        return left, self._run.parameters_in(addend.value) - left

    def _effects(self, addend: TargetTerm) -> Names:
        """Return the parameters that it makes random effects, by giving them hyperparameters."""
        left, right = self._left_and_right(addend)
        return left if right and self._is_of_elements(addend) else frozenset()

    def role(self, addend: TargetTerm) -> str | None:
        """Return "likelihood", "prior", ``CONSTANT``, or None if it could be either."""
        reads = self._run.parameters_in(addend.value)
        if addend.purpose in ("constraint", "jacobian"):
            return "prior"
        if self._is_of_data(addend):
            return "likelihood"
        if addend.purpose == "prior" and not self._is_of_elements(addend):
            return "prior" if reads else CONSTANT
        if self.is_of_parameters(addend):
            return self._prior_role(addend)
        if addend.statement in self._statements or addend.selected_by & self.outcomes:
            return "likelihood"
        if reads and _is_mass(addend):
            return "likelihood"  # no parameter is a count, so this is the probability of an event
        reads_outcome = bool(addend.value.reads & self.outcomes)
        if not reads:
            return "likelihood" if reads_outcome else CONSTANT  # the former as log(y)'s Jacobian is
        return "likelihood" if reads_outcome and addend.frame.loop in self._loops else None

    def _prior_role(self, addend: TargetTerm) -> str | None:
        left, right = self._left_and_right(addend)
        if self._effects(addend) or (left <= self.latent and not right):
            return "likelihood"  # the density over which the effects are integrated
        has_vector = any(self._run.parameters[name].declared.shape for name in left)
        may_be_standardised = len(left) > 1 and has_vector and not self._is_of_elements(addend)
        return None if right or may_be_standardised else "prior"


def _is_mass(addend: TargetTerm) -> bool:
    rows = addend.rows
    return rows is not None and rows.kind == "lpdf" and rows.form.family.support is None
