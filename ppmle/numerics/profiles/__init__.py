"""Profile likelihoods, on arrays: where they start, how they are followed, and what they miss."""

from ppmle.numerics.profiles.limits import HIGHER, End, ProfileLimits, find_limits
from ppmle.numerics.profiles.starts import initial_steps, retreat_along_ridge

__all__ = ["HIGHER", "End", "ProfileLimits", "find_limits", "initial_steps", "retreat_along_ridge"]
