"""A NumPyro model's sites as PyTensor graphs of its latent values and its data."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.errors import ModelError
from ppmle.importers.arrays import parameter_placeholder, placeholder
from ppmle.importers.draft import Law
from ppmle.importers.numpyro.jaxprs import tensor_for, translate_jaxpr
from ppmle.importers.numpyro.primitives import UnknownPrimitive
from ppmle.importers.numpyro.sites import SiteGraphs, describe, is_free
from ppmle.importers.numpyro.tracing import NumpyroCall, Sites


class ModelGraphs:
    """The graphs of each site, and the placeholders of the ``free`` variables and the ``data``."""

    def __init__(self, call: NumpyroCall, first: Sites) -> None:
        self.sites: dict[str, SiteGraphs] = {}
        self._slots: dict[TensorVariable, int] = {}
        self._done: dict[Any, Any] = {}
        point = {name: np.asarray(site["value"]) for name, site in first.items() if is_free(site)}
        try:
            data = call.data
            self._jaxpr = self._trace(call, first, point, data)
        except (TypeError, IndexError, ValueError):
            data = {}  # the model needs its data's numbers, as for np.unique, so they are constants
            self._jaxpr = self._trace(call, first, point, data)
        self.free = {
            name: parameter_placeholder(name, x.shape, _dtype(x)) for name, x in point.items()
        }
        self.data = {name: placeholder(name, x.ndim, _dtype(x)) for name, x in data.items()}

    def _trace(self, call: NumpyroCall, first: Sites, point: Any, data: Any) -> Any:
        def outputs(values: list[Any], arrays: list[Any]) -> list[Any]:
            recorded: list[Any] = []

            def record(x: Any) -> TensorVariable:
                slot = placeholder("", np.ndim(x))
                self._slots[slot] = len(recorded)
                recorded.append(jax.numpy.asarray(x))
                return slot

            sites = call.sites(dict(zip(point, values)), dict(zip(data, arrays)))
            self.sites = {
                name: describe(site, first[name], record)
                for name, site in sites.items()
                if site["type"] in ("sample", "param", "deterministic")
            }
            return recorded

        return jax.make_jaxpr(outputs)(list(point.values()), list(data.values()))

    def tensors(self, site: str, slots: list[TensorVariable]) -> dict[TensorVariable, Any]:
        """Translate some of the graphs of a site."""
        wanted = [self._slots[slot] for slot in slots]
        inputs = [*self.free.values(), *self.data.values()]
        try:
            results = translate_jaxpr(self._jaxpr, inputs, wanted, self._done)
        except UnknownPrimitive as error:
            raise ModelError(f"The site {site} needs {error}, which is not supported.") from None
        avals = [self._jaxpr.out_avals[position] for position in wanted]
        return dict(zip(slots, map(tensor_for, results, avals)))

    def tensor(self, site: str, slot: TensorVariable | None) -> Any:
        return None if slot is None else self.tensors(site, [slot])[slot]

    def law(self, site: str, law: Law) -> Law:
        return law.replaced(self.tensors(site, list(law.tensors())))

    def read_by(self, tensors: list[Any], among: Mapping[str, TensorVariable]) -> set[str]:
        """Name those of the free variables, or of the data, that some graphs read."""
        above = set(ancestors(tensors))
        return {name for name, blank in among.items() if blank in above}


def _dtype(x: np.ndarray) -> str:
    return "float64" if x.dtype.kind == "f" else "int64"
