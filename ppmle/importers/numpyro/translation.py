"""A NumPyro model's sites as the draft of a model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ppmle.errors import ModelError
from ppmle.importers.domains import flat_prior
from ppmle.importers.draft import Draft, DraftData, DraftVariable, Law, descendants
from ppmle.importers.numpyro.families import unwrapped
from ppmle.importers.numpyro.graphs import ModelGraphs
from ppmle.importers.numpyro.sites import is_factor, is_free, kept_rows
from ppmle.importers.numpyro.tracing import NumpyroCall, Sites


class SiteTranslator:
    """Writes a ``draft``, site by site."""

    def __init__(self, call: NumpyroCall, sites: Sites) -> None:
        _refuse_subsampling(sites)
        self._sites = sites
        self._graphs = graphs = ModelGraphs(call, sites)
        if not graphs.free:
            raise ModelError(
                "The model has no latent site or param, so there is nothing to estimate."
            )
        samples = [name for name in graphs.sites if sites[name]["type"] == "sample"]
        self._given = [name for name in samples if not is_free(sites[name])]
        values = [graphs.tensor(name, graphs.sites[name].value) for name in self._given]
        self._outcomes = graphs.read_by(values, graphs.data)
        self._parents: dict[str, frozenset[str]] = {}
        self._frozen = set(self._outcomes)
        self.draft = Draft()
        for name, own in graphs.sites.items():
            if sites[name]["type"] == "deterministic":
                self.draft.deterministics[name] = graphs.tensor(name, own.value)
                self._add_dims(name)
            elif is_free(sites[name]):
                self._add_free(name)
            else:
                self._add_given(name)
        for name, blank in graphs.data.items():
            self.draft.data.append(
                DraftData(name, blank, call.data[name], name not in self._frozen)
            )

    def _add_dims(self, name: str) -> None:
        """Name the axes of a site that its plates run along."""
        site = self._sites[name]
        shape = np.shape(site["value"])
        event = site["fn"].event_dim if site["type"] == "sample" else 0
        dims: list[str | None] = [None] * len(shape)
        for plate in site.get("cond_indep_stack", ()):
            axis = len(shape) - event + plate.dim
            is_free_name = self._sites.get(plate.name, {"type": "plate"})["type"] == "plate"
            labels = self.draft.coords.get(plate.name, range(plate.size))
            if axis >= 0 and shape[axis] == plate.size == len(labels) and is_free_name:
                dims[axis] = plate.name
                self.draft.coords[plate.name] = labels
        if any(dims):
            for axis in (axis for axis, dim in enumerate(dims) if dim is None):
                dims[axis] = f"{name}_dim_{axis}"
                self.draft.coords[f"{name}_dim_{axis}"] = range(shape[axis])
            self.draft.dims[name] = tuple(dims)

    def _add_free(self, name: str) -> None:
        graphs, site = self._graphs, self._sites[name]
        own = graphs.sites[name]
        value = np.asarray(site["value"])
        options: dict[str, Any] = {"shape": value.shape}
        is_discrete = value.dtype.kind != "f"
        is_latent = is_discrete
        law = graphs.law(name, own.law) if own.law and own.is_plain else None
        parents = graphs.read_by(list(law.tensors()), graphs.free) if law else set()
        if law is None or parents & descendants(name, self._parents):
            law, further = self._flat(name, is_discrete)
            options |= further
            parents = graphs.read_by(list(law.tensors()), graphs.free)
            is_latent |= self._add_prior(name, law, is_discrete)
        if site["type"] == "param" and "default_transform" not in options:
            options["initval"] = value
        self._parents[name] = frozenset(parents)
        self._add_dims(name)
        marks = {"latent": is_latent}
        self.draft.variables.append(DraftVariable(name, law, graphs.free[name], options, marks))

    def _flat(self, name: str, is_discrete: bool) -> tuple[Law, dict[str, Any]]:
        domain = self._graphs.sites[name].domain
        if domain is None:
            raise ModelError(f"The support of {name} cannot be imported.")
        lower, upper = (self._graphs.tensor(name, end) for end in (domain.lower, domain.upper))
        if not is_discrete:
            ends = [None if x is None else x.astype("float64") for x in (lower, upper)]
            return flat_prior(replace(domain, lower=ends[0], upper=ends[1]))
        if lower is None or upper is None:
            raise ModelError(f"The discrete site {name} needs a finite range.")
        return Law(pm.DiscreteUniform, {"lower": lower, "upper": upper}), {}

    def _add_prior(self, name: str, flat: Law, is_discrete: bool) -> bool:
        """Add a density that has no name, and say whether it makes its variable a random effect."""
        graphs, site = self._graphs, self._sites[name]
        if site["type"] == "param":
            density = pt.zeros(np.shape(site["value"]))
        else:
            density = graphs.tensor(name, graphs.sites[name].log_density)
        parents = graphs.read_by([density], graphs.free)
        is_latent = is_discrete or bool(parents - {name})
        if flat.family in (pm.Uniform, pm.DiscreteUniform):
            ends = flat.keywords
            if is_latent or graphs.read_by(list(flat.tensors()), graphs.free):
                width = pt.log(ends["upper"] - ends["lower"] + int(is_discrete))
                density = density.sum() + pt.broadcast_to(width, np.shape(site["value"])).sum()
                parents = graphs.read_by([density], graphs.free)
        role: str | None = "likelihood" if is_latent else "prior"
        if is_latent and not kept_rows(site).all():
            role, is_latent = None, False  # the masked elements have no density to integrate over
        if is_latent or parents:
            self.draft.add_potential(f"{name}_density", density, role)
        return is_latent

    def _add_given(self, name: str) -> None:
        graphs, site = self._graphs, self._sites[name]
        own = graphs.sites[name]
        masks = list(graphs.tensors(name, list(own.masks)).values())
        self._frozen |= graphs.read_by(masks, graphs.data)
        is_moving = graphs.read_by([graphs.tensor(name, own.value)], graphs.free)
        kept = kept_rows(site)
        base, _ = unwrapped(site["fn"])
        values = np.broadcast_to(site["value"], kept.shape + base.event_shape)
        values = values if kept.all() else values[kept]
        has_fixed_rows = not graphs.read_by(masks, graphs.free)
        if has_fixed_rows and not kept.any():
            return
        is_named = (
            own.law is not None and site["scale"] is None and has_fixed_rows and not is_moving
        )
        if is_named and not (base.support.is_discrete and (values % 1).any()):
            law = graphs.law(name, own.law)  # type: ignore[arg-type]
            reads = graphs.read_by(list(law.tensors()), graphs.data)
            marks = {"reads_outcome": bool(reads & self._outcomes)}
            options = {"observed": np.array(values, int if base.support.is_discrete else float)}
            self.draft.variables.append(DraftVariable(name, law, None, options, marks))
            if values.shape == np.shape(site["value"]):
                self._add_dims(name)
            return
        density = graphs.tensor(name, own.log_density)
        rows = np.broadcast_to(
            kept.any(tuple(range(density.ndim, kept.ndim))), kept.shape[: density.ndim]
        )
        if has_fixed_rows and not rows.all():
            density = density[np.nonzero(rows)]
        is_doubtful = (is_factor(site) or is_moving) and len(self._given) > 1
        self.draft.add_potential(name, density, None if is_doubtful else "likelihood")


def _refuse_subsampling(sites: Mapping[str, Any]) -> None:
    for name, site in sites.items():
        if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
            raise ModelError(
                f"The plate {name} takes a random subsample. Leave subsample_size out."
            )
