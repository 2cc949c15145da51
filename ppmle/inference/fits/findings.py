"""Puts a verdict into words: which parameters, why, and what to do."""

import numpy as np

from ppmle.core.layout import Layout
from ppmle.core.status import BOUNDARY, FAILED, NO_MAXIMUM, UNIDENTIFIED, Status
from ppmle.core.wording import listed
from ppmle.inference.fits.fitted import Fitted
from ppmle.numerics.search.multistart import SearchResult
from ppmle.reader.roles import scaled_vectors
from ppmle.records.fit import Finding

_ONE_SIDED = "Use confint() for a one-sided profile interval."


class _Namer:
    """Labels for the elements of the parameters, and for the coordinates behind them."""

    def __init__(
        self, fitted: Fitted, layout: Layout, values: np.ndarray, codes: np.ndarray
    ) -> None:
        self.objective, self.layout, self.values, self.codes = (
            fitted.objective,
            layout,
            values,
            codes,
        )
        self.size = sum(int(np.prod(v.shape)) for v in fitted.objective.spec.parameters)

    def with_code(self, code: int) -> tuple[str, ...]:
        return tuple(self.layout.labels[k] for k in np.flatnonzero(self.codes[: self.size] == code))

    def elements(self, j: int, code: int) -> list[int]:
        """Return the element that coordinate j is, or else those of its variable with this code."""
        name, coordinates = self.objective.name_of(j).name, self.objective.coordinates
        span = self.layout.spans[name]
        if coordinates.maps[name].direct:
            return [span.start + j - coordinates.spans[name].start]
        every = range(span.start, span.stop)
        return [k for k in every if self.codes[k] == code] or list(every)

    def labels(self, coordinates: np.ndarray, code: int) -> tuple[str, ...]:
        found = (k for j in np.flatnonzero(coordinates).tolist() for k in self.elements(j, code))
        return tuple(self.layout.labels[k] for k in dict.fromkeys(found))


def findings(
    fitted: Fitted, layout: Layout, values: np.ndarray, codes: np.ndarray
) -> tuple[Finding, ...]:
    """Return what is wrong with a fit, the worst first."""
    namer, status = _Namer(fitted, layout, values, codes), fitted.solution.status[0]
    if status == FAILED:
        names = namer.with_code(FAILED)
        text = f"The search for {listed(names)} ended at a point that is not a maximum."
        remedy = "Give start= values nearer the answer, simplify the model, or check its logp."
        found = [Finding(Status.failed, names, text, remedy)]
    elif fitted.solution.unbounded[0]:
        found = [_unbounded(fitted, namer)]
    else:
        found = [*_runaways(fitted, namer), *_ridges(fitted, namer), *_edges(fitted, namer)]
    if status > BOUNDARY and (effects := scaled_vectors(fitted.objective.spec)):
        first = found[0]
        hint = (
            f"If {listed(effects)} holds random effects, pass latent={effects!r} to integrate them."
        )
        found[0] = Finding(
            first.status,
            first.names,
            first.text,
            f"{hint} Otherwise: {first.remedy[0].lower()}{first.remedy[1:]}",
        )
    return tuple(found)


def _destinations(fitted: Fitted, namer: _Namer) -> list[str]:
    solution, problem, places = fitted.solution, fitted.problem, []
    for j in np.flatnonzero(solution.causes[0] == NO_MAXIMUM).tolist():
        side, variable = solution.direction[0, j], fitted.objective.name_of(j)
        label = listed(namer.labels(np.arange(len(solution.u[0])) == j, NO_MAXIMUM))
        limit = (problem.upper if side > 0 else problem.lower)[0, j]
        if fitted.objective.integer[j]:
            limit = side * np.inf
        if side and variable.support.kind in ("interval", "integer", "cholesky"):
            places.append(
                f"{label} goes to {limit:+g}" if np.isinf(limit) else f"{label} goes to {limit:g}"
            )
        else:
            places.append(f"{label} goes to a limit")
    return places


def _unbounded(fitted: Fitted, namer: _Namer) -> Finding:
    places = listed(_destinations(fitted, namer))
    return Finding(
        Status.no_maximum,
        namer.labels(fitted.solution.causes[0] == NO_MAXIMUM, NO_MAXIMUM),
        f"The likelihood rises without levelling off as {places}: the "
        "model can fit some of the data exactly. No estimate or standard error has a meaning.",
        "Hold that parameter with fixed=, narrow the range of its prior, or use more data.",
    )


def _runaways(fitted: Fitted, namer: _Namer) -> list[Finding]:
    if not (places := _destinations(fitted, namer)):
        return []
    names = namer.with_code(NO_MAXIMUM)
    return [
        Finding(
            Status.no_maximum,
            names,
            f"The likelihood is still rising as {listed(places)}, so the value shown for "
            f"{listed(names)} is only where the search stopped. The data are separated, or a "
            "simpler model is the limit of this one.",
            f"Fit the limiting model, or add a prior with priors=True. {_ONE_SIDED}",
        )
    ]


def _ridges(fitted: Fitted, namer: _Namer) -> list[Finding]:
    flat = fitted.solution.causes[0] == UNIDENTIFIED
    steps = flat & fitted.problem.fixed[0] & ~fitted.objective.integer
    stepped, found = namer.labels(steps, UNIDENTIFIED), []
    if stepped:
        text = (
            f"The likelihood changes only in steps as {listed(stepped)} passes a data value. The "
            "estimate is the middle of the best step, and all of that step fits as well."
        )
        found.append(
            Finding(Status.unidentified, stepped, text, "Make it an integer, or smooth the switch.")
        )
    names = tuple(name for name in namer.with_code(UNIDENTIFIED) if name not in stepped)
    if (flat & ~steps).any():
        names = names or namer.labels(flat, UNIDENTIFIED)
        subject = f"a combination of {listed(names)}" if len(names) > 1 else listed(names)
        text = f"The likelihood is flat in {subject}, so other values fit as well as those shown."
        remedy = (
            "Remove a redundant term or column, hold a parameter with fixed=, or declare the "
            "combination that matters as a pm.Deterministic, which gets a standard error."
        )
        found.append(Finding(Status.unidentified, names, text, remedy))
    return found


_EDGES = {
    "support": (
        "on the edge of the data's support, where the likelihood drops to zero",
        _ONE_SIDED,
    ),
    "range": ("on the edge of its range", _ONE_SIDED),
    "prior": (
        "on a bound of its prior, which ppmle keeps though it ignores the prior's density",
        f"If values beyond the bound make sense, widen the prior. If not, {_ONE_SIDED.lower()}",
    ),
    "wall": ("on an edge set by the data's support or by a constraint", _ONE_SIDED),
}


def _edges(fitted: Fitted, namer: _Namer) -> list[Finding]:
    solution = fitted.solution
    kinds = np.full(solution.u.shape[1], "", object)
    for j in np.flatnonzero(solution.causes[0] == BOUNDARY).tolist():
        side = solution.direction[0, j]
        kinds[j] = fitted.objective.edge(j, side) if side else "wall"
    found = []
    for kind, (where, remedy) in _EDGES.items():
        if names := namer.labels(kinds == kind, BOUNDARY):
            subject = f"{listed(names)} is" if len(names) == 1 else f"Each of {listed(names)} is"
            text = f"{subject} {where}. Curvature gives no standard error there."
            found.append(Finding(Status.boundary, names, text, remedy))
    return found


def notes(fitted: Fitted, search: SearchResult) -> tuple[str, ...]:
    """Return what a reader should know even of a regular fit."""
    spec, said = fitted.objective.spec, list(fitted.objective.remarks(fitted.solution.u))
    if missing := sum(observed.missing for observed in spec.observed):
        said.append(f"{missing:,} missing value{' was' if missing == 1 else 's were'} left out.")
    if spec.dropped:
        said.append(
            f"Not estimated, as the likelihood does not depend on it: {listed(spec.dropped)}."
        )
    if whole := [v.name for v in spec.parameters if v.support.kind == "integer"]:
        said.append(
            f"{listed(whole)}: found by enumeration, and taken as known in the standard errors."
        )
    if fitted.solution.nonsmooth[0]:
        said.append(
            "The likelihood has a kink at its maximum, so standard errors come from the scores."
        )
    if search.starts > 1:
        goal = "maximum" if fitted.solution.status[0] <= BOUNDARY else "height"
        said.append(f"{search.reached} of {search.starts} starts reached this {goal}.")
    if search.others:
        heights = search.problem.value(np.array([search.others]))[0]
        drops = [f"{search.best.value[0] - height:.3g}" for height in heights]
        said.append(f"Other maxima are lower by {listed(drops)} in log-likelihood: see maxima().")
    if search.higher is not None:
        said.append(
            "The likelihood is higher elsewhere, but has no maximum there: as when a mixture's "
            "component shrinks onto one value. This is the best regular maximum found."
        )
    return tuple(said)
