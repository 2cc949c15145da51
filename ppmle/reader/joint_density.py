"""The density of the data and the latent variables together, as the fit's own algebra gives it."""

from collections.abc import Callable

from ppmle.algebra.evaluation import Data
from ppmle.algebra.likelihood import Formula, TermLikelihood
from ppmle.core.likelihood import Point, own_data
from ppmle.reader import terms
from ppmle.reader.coordinates import TracedCoordinates
from ppmle.reader.spec import Spec


def joint_log_density(spec: Spec) -> Callable[[Point], float]:
    """Return it as a function of the declared values of the parameters and the latents."""
    unknowns = (*spec.parameters, *spec.latents)
    known = terms.constants(spec)
    coordinates = TracedCoordinates(unknowns, dict(known), spec.fixed_elements)
    u = coordinates.symbol
    known.update({v.rv: coordinates.values[v.name] for v in unknowns})
    rows = [terms.observed_term(each, known, u.symbols) for each in spec.observed]
    rows += [terms.potential_term(each, known, u.symbols) for each in spec.potentials]
    effects = [terms.prior_term(spec, each, known, u.symbols) for each in spec.latents]
    formula = Formula(u, rows, coordinates.lower, coordinates.upper, extras=effects)
    density = TermLikelihood(formula, Data(terms.data_values(spec)))
    return lambda point: float(density.value(coordinates.from_point(point)[None], own_data())[0])
