"""The ability to draw a model's latent variables, given the data: see ``Model.effect_sampler``."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ppmle.core.likelihood import Array


class EffectSampler(Protocol):
    """The latent variables, and the Deterministics that read them, at one estimate."""

    def sizes(self, wanted: Sequence[str] | None) -> dict[str, int]:
        """Check some names, and count each one's elements. By default: all but the long ones."""

    def needed_to_predict(self) -> list[str]:
        """Name the effects that the model's framework needs among the draws, to predict from."""

    def draws(
        self, names: Sequence[str], root: Array, normals: Array, rng: np.random.Generator
    ) -> Array:
        """Return draws (count, m) of some variables' elements.

        In them the parameters are ``root`` (p, k) times ``normals`` (count, k) from the estimate.
        """
