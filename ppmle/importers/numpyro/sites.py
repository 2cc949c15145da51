"""What each site of a NumPyro model says, in terms of graphs that are translated on demand."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from numpyro import distributions
from numpyro.distributions import constraints

from ppmle.importers.domains import ParameterDomain
from ppmle.importers.draft import Law
from ppmle.importers.numpyro.families import named_law, read_domain, unwrapped

# Records a value as an output of the jaxpr, and returns a placeholder for it.
Record = Callable[[Any], Any]


@dataclass(frozen=True)
class SiteGraphs:
    """A site's placeholders. ``law`` is for the rows that its mask keeps."""

    value: Any
    log_density: Any = None
    law: Law | None = None
    domain: ParameterDomain | None = None
    masks: tuple[Any, ...] = ()
    is_plain: bool = True  # neither masked nor scaled


def is_free(site: Mapping[str, Any]) -> bool:
    return site["type"] == "param" or (site["type"] == "sample" and not site["is_observed"])


def is_factor(site: Mapping[str, Any]) -> bool:
    return isinstance(unwrapped(site["fn"])[0], distributions.Unit)


def kept_rows(site: Mapping[str, Any]) -> np.ndarray:
    """Return which of a sample site's rows its masks keep. The site must hold numbers."""
    base, masks = unwrapped(site["fn"])
    shape = np.broadcast_shapes(np.shape(site["value"]), site["fn"].shape())
    kept = np.ones(shape[: len(shape) - base.event_dim], bool)
    for mask in masks:
        kept = kept & np.asarray(mask)
    return kept


def describe(site: Mapping[str, Any], first: Mapping[str, Any], record: Record) -> SiteGraphs:
    """Record a traced site's graphs. ``first`` is the same site with numbers in it."""
    value = jax.numpy.asarray(site["value"])
    shape = np.shape(value)

    def plain(x: Any, rank: int) -> Any:
        return record(x)

    if site["type"] == "deterministic":
        return SiteGraphs(record(value))
    if site["type"] == "param":
        support = site["kwargs"].get("constraint", constraints.real)
        return SiteGraphs(record(value), domain=read_domain(support, shape, plain))
    fn = site["fn"]
    base, masks = unwrapped(fn)
    scale = 1.0 if site["scale"] is None else site["scale"]
    log_density = record(scale * fn.log_prob(value))
    kept = kept_rows(first)
    law = named_law(base, plain if kept.all() else partial(_in_rows, kept, record))
    domain = read_domain(fn.support, shape, plain) if is_free(site) else None
    is_plain = bool(kept.all()) and site["scale"] is None
    return SiteGraphs(record(value), log_density, law, domain, tuple(map(record, masks)), is_plain)


def _in_rows(kept: np.ndarray, record: Record, x: Any, rank: int) -> Any:
    x = jax.numpy.asarray(x)
    if x.ndim <= rank:
        return record(x)
    return record(jax.numpy.broadcast_to(x, kept.shape + x.shape[x.ndim - rank :])[kept])
