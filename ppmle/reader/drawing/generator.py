"""A spec's ability to draw data."""

from ppmle.reader.drawing.simulator import Simulator, lagged_covariate
from ppmle.reader.spec import Spec


class SpecGenerator(Simulator):
    """The ``DataGenerator`` of a PyMC model."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self._spec = spec

    @property
    def lagged(self) -> str | None:
        return lagged_covariate(self._spec)
