"""The tolerances by which the search and the verdict decide, each with its unit and its reason.

None depends on the units of the data. Each is needed by some problem, which
``tests/numerics/test_tolerances.py`` names. It changes them, so read them as ``tolerances.NAME``.
"""

# Changes in the log-likelihood. A step of one standard error from a maximum costs a half.

NOTHING = 1e-11
"""No change at all: the heights along an exact ridge differ by less."""

LEVEL = 1e-9
"""A climb ends when it expects to gain less. It may then be at a maximum, or near a limit."""

NEGLIGIBLE = 1e-6
"""Heights that differ by less are tied, since two climbs to one limit stop this far apart."""

SHALLOW = 1e-4
"""The most by which a climb in the other coordinates falls short, far along a probe."""

FALL = 1e-2
"""A fall that settles a question: a probe ends there, and a lower maximum is a different one."""

STEEP = 0.03
"""A rise for each e-fold of a coordinate. One row's spike gives 1, and a finite limit next to 0."""

# Multiples of the rounding noise, which is a standard deviation.

WITHIN_NOISE = 10
"""A difference that rounding could explain. A height is a value less this much noise."""

BEYOND_NOISE = 30
"""A difference that it could not."""

# Rounding noise, in log-likelihood.

NOISE_PER_ROW = 0.03
"""That of a row whose residual is down to about ten units in the last place of its data."""

MOST_NOISE = 0.3
"""With more than this a value says nothing, however many rows there are."""

# Distances, in standard errors of a coordinate whose fellows are known.

ON_BOUND = 1e-6
"""A bound this near cannot be told from the estimate: a parabola falls less than ``NOTHING``."""

PRESSED = 1e-4
"""A coordinate whose own maximum lies this far beyond its bound is pressed against the bound."""

BESIDE_BOUND = 0.05
"""A regular maximum may lie this near to a bound, with no room on that side to show a fall."""

RIDGE = 0.3
"""A profile that is exactly level for this far is a ridge."""

# Changes in a quantity, in its standard errors.

SAME_ON_RIDGE = 2e-4
"""A quantity that moves less along a ridge is determined: climbs stop about this far short."""

SAME_AT_LIMIT = 1e-2
"""A quantity that moves less on the way to a limit has settled."""

# Pure numbers.

DRIFT = 1e-3
"""A coordinate that Newton's next step would change by this share of itself is still moving."""

SADDLE = 1e-7
"""An eigenvalue of the information, scaled to a unit diagonal, below minus this is no rounding."""

SINGULAR = 1e-25
"""Such an eigenvalue is zero if it is this small once recomputed in the whitened basis."""

VAST = 1e100
"""No coordinate goes beyond this, or nearer to a bound than its reciprocal: cubes overflow."""
