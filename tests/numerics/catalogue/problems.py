"""Small likelihoods whose answers are known, by the kind of difficulty that they pose.

Each answer is the truth, never what the search happens to give. Points come from closed forms or
from scipy's root finders, and heights from ``scipy.stats``.
"""

from itertools import combinations

import numpy as np
from scipy import optimize, special, stats
from scipy.special import gammaln

from tests.numerics.catalogue.case import (
    ANY,
    POSITIVE,
    REAL,
    UNIT,
    Answer,
    Case,
    binomial,
    logistic,
    normal,
    poisson,
    weibull,
    xlogy,
)
from tests.numerics.catalogue.duals import where

INF = np.inf
X = np.array([-1.5, -1.0, -0.6, -0.1, 0.3, 0.8, 1.2, 1.9])
Y = np.array([0.3, 1.4, 0.9, 2.2, 1.7, 3.1, 2.6, 4.4])
GROUP = np.array([0, 0, 0, 0, 1, 1, 1, 1])
COUNTS = np.array([2, 0, 3, 1, 5, 7, 4, 6])

CASES = []


def problem(build):
    """Add to the catalogue the case whose fields ``build`` returns, under the function's name."""
    CASES.append(Case(build.__name__, **build()))
    return build


def normal_height(residuals):
    """Return the normal log-likelihood of residuals, at the best standard deviation."""
    return stats.norm.logpdf(residuals, 0, root_mean_square(residuals)).sum()


def root_mean_square(x):
    return np.sqrt(np.mean(np.square(x)))


def normal_sample(y):
    return dict(
        terms=lambda d, mean, sd: normal(d.y, mean, sd),
        data={"y": y},
        bounds=[REAL, POSITIVE],
        start=[0, 1],
        answer=Answer("ok", normal_height(y - y.mean()), (y.mean(), y.std())),
    )


def straight_line(x, y):
    line = stats.linregress(x, y)
    residuals = y - line.intercept - line.slope * x
    point = (line.intercept, line.slope, root_mean_square(residuals))
    return dict(
        terms=lambda d, a, b, sd: normal(d.y, a + b * d.x, sd),
        data={"x": x, "y": y},
        bounds=[REAL, REAL, POSITIVE],
        start=[0, 0, 1],
        answer=Answer("ok", normal_height(residuals), point),
    )


def exponential_sample(y):
    return dict(
        terms=lambda d, rate: np.log(rate) - rate * d.y,
        data={"y": y},
        bounds=[POSITIVE],
        start=[1],
        answer=Answer("ok", stats.expon.logpdf(y, scale=y.mean()).sum(), (1 / y.mean(),)),
    )


def proportion(successes, trials, status):
    p = successes / trials
    return dict(
        terms=lambda d, p: binomial(d.y, trials, p),
        data={"y": [successes]},
        bounds=[UNIT],
        start=[0.5],
        answer=Answer(status, stats.binom.logpmf(successes, trials, p), (p,)),
    )


def bounded_mean(y, lower, upper, status):
    mean = np.clip(np.mean(y), lower, upper)
    return dict(
        terms=lambda d, mean: normal(d.y, mean, 1),
        data={"y": y},
        bounds=[(lower, upper)],
        start=[lower + 1],
        answer=Answer(status, stats.norm.logpdf(y, mean).sum(), (mean,)),
    )


# Regular maxima


@problem
def normal_mean_and_sd():
    return normal_sample(Y)


@problem
def exponential_rate():
    return exponential_sample(Y)


@problem
def binomial_proportion():
    return proportion(7, 20, "ok")


@problem
def linear_regression():
    return straight_line(X, Y)


@problem
def poisson_regression():
    means = np.array([1.5, 5.5])
    height = stats.poisson.logpmf(COUNTS, means[GROUP]).sum()
    return dict(
        terms=lambda d, a, b: poisson(d.y, np.exp(a + b * d.x)),
        data={"x": GROUP, "y": COUNTS},
        bounds=[REAL, REAL],
        start=[0, 0],
        answer=Answer("ok", height, (np.log(1.5), np.log(5.5 / 1.5))),
    )


@problem
def gamma_shape_and_rate():
    spread = np.log(Y.mean()) - np.log(Y).mean()
    shape = optimize.brentq(lambda a: np.log(a) - special.digamma(a) - spread, 0.1, 100)
    height = stats.gamma.logpdf(Y, shape, scale=Y.mean() / shape).sum()
    return dict(
        terms=lambda d, a, b: a * np.log(b) + (a - 1) * np.log(d.y) - b * d.y - gammaln(a),
        data={"y": Y},
        bounds=[POSITIVE, POSITIVE],
        start=[1, 1],
        answer=Answer("ok", height, (shape, shape / Y.mean())),
    )


@problem
def rosenbrock_valley():
    return dict(
        terms=lambda d, a, b: -(where(d.row == 0, 10 * (b - a**2), 1 - a) ** 2),
        data={"row": [0, 1]},
        bounds=[REAL, REAL],
        start=[-1.2, 1],
        answer=Answer("ok", 0.0, (1, 1)),
    )


# Badly scaled


@problem
def normal_in_tiny_units():
    return normal_sample(1e-9 * Y)


@problem
def normal_in_huge_units():
    return normal_sample(1e9 * Y)


@problem
def normal_far_from_zero():
    return normal_sample(1e7 + Y)


@problem
def exponential_rate_of_1e_minus_12():
    return exponential_sample(1e12 * Y)


@problem
def regression_on_mismatched_units():
    return straight_line(1e6 * X, 1e-4 * Y)


@problem
def quadratic_in_calendar_year():
    """The information's least eigenvalue is 1e-13 of its greatest, and the maximum is regular."""
    year = 2000.0 + np.arange(8)
    curve = np.polynomial.Polynomial.fit(year, Y, 2)
    return dict(
        terms=lambda d, a, b, c: normal(d.y, a + b * d.x + c * d.x**2, 1),
        data={"x": year, "y": Y},
        bounds=[REAL, REAL, REAL],
        start=[0, 0, 0],
        answer=Answer("ok", stats.norm.logpdf(Y, curve(year)).sum(), tuple(curve.convert().coef)),
    )


# Several maxima


@problem
def cauchy_location_with_two_clusters():
    y = np.array([-5.2, -4.8, 4.7, 5.0, 5.4])

    def peak(low, high):
        at = optimize.brentq(lambda m: np.sum((y - m) / (1 + (y - m) ** 2)), low, high)
        return Answer("ok", stats.cauchy.logpdf(y, at).sum(), (at,))

    return dict(
        terms=lambda d, m: -np.log1p((d.y - m) ** 2) - np.log(np.pi),
        data={"y": y},
        bounds=[REAL],
        start=[-5],
        answer=peak(4, 6),
        local=peak(-6, -4),
    )


@problem
def two_equal_maxima():
    """The start says which sign is meant."""
    return dict(
        terms=lambda d, root: normal(d.y, root**2, 1),
        data={"y": Y},
        bounds=[REAL],
        start=[-1],
        answer=Answer("ok", stats.norm.logpdf(Y, Y.mean()).sum(), (-np.sqrt(Y.mean()),)),
    )


@problem
def start_on_a_saddle():
    """The gradient is zero at the start. Both maxima have a·b = 2 and a = b."""
    return dict(
        terms=lambda d, a, b: normal(d.y, where(d.y > 0, a * b, a - b), 1),
        data={"y": [2, 0]},
        bounds=[REAL, REAL],
        start=[0, 0],
        answer=Answer("ok", 2 * stats.norm.logpdf(0)),
    )


@problem
def frequency_of_a_sinusoid():
    return dict(
        terms=lambda d, frequency: normal(d.y, np.sin(frequency * d.x), 0.3),
        data={"x": Y, "y": np.sin(2 * Y)},
        bounds=[(0, 6)],
        start=[2.2],
        answer=Answer("ok", 8 * stats.norm.logpdf(0, 0, 0.3), (2,)),
    )


@problem
def bound_above_an_interior_maximum():
    """The cubic x³ - 3x has a local maximum of 2 at -1, and is 18 at the upper bound."""
    return dict(
        terms=lambda d, x: x * x * x - d.y * x,
        data={"y": [3]},
        bounds=[(-3, 3)],
        start=[-1.2],
        answer=Answer("boundary", 18.0, (3,)),
        local=Answer("ok", 2.0, (-1,)),
    )


# Bounds


@problem
def no_successes():
    return proportion(0, 20, "boundary")


@problem
def no_failures():
    return proportion(20, 20, "boundary")


@problem
def one_success_in_a_million():
    return proportion(1, 1e6, "ok")


@problem
def mean_beyond_its_bound():
    return bounded_mean([2.6, 3.0], 0, 2, "boundary")


@problem
def mean_exactly_on_its_bound():
    """The mean of these is 0 or ±1e-17, by the order in which they are added."""
    y = [0.1, 0.2, -0.3]
    answer = Answer("boundary", stats.norm.logpdf(y).sum(), (0,))
    return dict(bounded_mean(y, 0, INF, "boundary"), answer=answer)


@problem
def mean_just_inside_its_bound():
    return bounded_mean([-1.0, 1.002], 0, INF, "ok")


@problem
def slope_that_may_not_be_negative():
    return dict(
        terms=lambda d, a, b, sd: normal(d.y, a + b * d.x, sd),
        data={"x": -X, "y": Y},
        bounds=[REAL, POSITIVE, POSITIVE],
        start=[0, 1, 1],
        answer=Answer("boundary", normal_height(Y - Y.mean()), (Y.mean(), 0, Y.std())),
    )


@problem
def second_stage_that_nobody_reaches():
    """Everyone stops at the first stage, so nothing bears on the chance of stopping later."""
    return dict(
        terms=lambda d, a, b: xlogy(d.y, where(d.y > 0, a, (1 - a) * b)),
        data={"y": [10, 0]},
        bounds=[UNIT, UNIT],
        start=[0.3, 0.5],
        answer=Answer("unidentified", 0.0, (1, ANY)),
    )


# Edges of the support, which a likelihood states as bounds


@problem
def uniform_with_both_ends_unknown():
    return dict(
        terms=lambda d, low, high: -np.log(high - low),
        data={"y": Y},
        bounds=[(-INF, Y.min()), (Y.max(), INF)],
        start=[-1, 10],
        answer=Answer("boundary", -8 * np.log(np.ptp(Y)), (Y.min(), Y.max())),
    )


@problem
def shifted_exponential():
    scale = Y.mean() - Y.min()
    height = stats.expon.logpdf(Y, Y.min(), scale).sum()
    return dict(
        terms=lambda d, shift, scale: -np.log(scale) - (d.y - shift) / scale,
        data={"y": Y},
        bounds=[(-INF, Y.min()), POSITIVE],
        start=[-1, 1],
        answer=Answer("boundary", height, (Y.min(), scale)),
    )


@problem
def pareto():
    index = 1 / np.log(Y / Y.min()).mean()
    height = stats.pareto.logpdf(Y, index, scale=Y.min()).sum()
    return dict(
        terms=lambda d, least, index: np.log(index / d.y) + index * np.log(least / d.y),
        data={"y": Y},
        bounds=[(0, Y.min()), POSITIVE],
        start=[0.1, 1],
        answer=Answer("boundary", height, (Y.min(), index)),
    )


# Inequality constraints


def ordered_means(y, answer):
    return dict(
        terms=lambda d, first, second: normal(d.y, where(d.x == 0, first, second), 1),
        slack=lambda d, first, second: second - first,
        data={"x": GROUP, "y": y},
        bounds=[REAL, REAL],
        start=[0, 1],
        answer=answer,
    )


@problem
def means_in_the_required_order():
    means = Y.reshape(2, 4).mean(1)
    return ordered_means(Y, Answer("ok", stats.norm.logpdf(Y, means[GROUP]).sum(), tuple(means)))


@problem
def means_in_the_wrong_order():
    """Isotonic regression pools them."""
    height = stats.norm.logpdf(Y, Y.mean()).sum()
    return ordered_means(Y[::-1], Answer("boundary", height, (Y.mean(), Y.mean())))


@problem
def mean_outside_a_disc():
    """The nearest point of the unit disc to (3, 4)."""
    return dict(
        terms=lambda d, a, b: normal(d.y, where(d.x == 0, a, b), 1),
        slack=lambda d, a, b: 1 - a**2 - b**2,
        data={"x": [0, 1], "y": [3, 4]},
        bounds=[REAL, REAL],
        start=[0, 0],
        answer=Answer("boundary", stats.norm.logpdf([2.4, 3.2]).sum(), (0.6, 0.8)),
    )


@problem
def frontier_under_the_data():
    """With exponential errors, the line solves a linear programme."""
    design = np.c_[np.ones(8), X]
    line = optimize.linprog(-design.sum(0), design, Y, bounds=(None, None)).x
    scale = np.mean(Y - design @ line)
    return dict(
        terms=lambda d, a, b, scale: -np.log(scale) - (d.y - a - b * d.x) / scale,
        slack=lambda d, a, b, scale: d.y - a - b * d.x,
        data={"x": X, "y": Y},
        bounds=[REAL, REAL, POSITIVE],
        start=[-1, 0, 1],
        answer=Answer("boundary", -8 * (np.log(scale) + 1), (*line, scale)),
    )


# Maxima at which the gradient jumps


def laplace_sample(y):
    scale = np.abs(y - np.median(y)).mean()
    height = stats.laplace.logpdf(y, np.median(y), scale).sum()
    return dict(
        terms=lambda d, centre, scale: -np.log(2 * scale) - abs(d.y - centre) / scale,
        data={"y": y},
        bounds=[REAL, POSITIVE],
        start=[0, 1],
        nonsmooth=(0,),
        answer=Answer("ok", height, (np.median(y), scale)),
    )


@problem
def median_of_an_odd_number():
    return laplace_sample(Y[:7])


@problem
def median_of_an_even_number():
    """The top is level between the middle two values, and the convention is its midpoint."""
    return laplace_sample(Y)


@problem
def least_absolute_deviations():
    """The best line passes through two of the points."""
    lines = [np.polyfit(X[list(pair)], Y[list(pair)], 1) for pair in combinations(range(8), 2)]
    losses = [np.abs(Y - np.polyval(line, X)).sum() for line in lines]
    slope, intercept = lines[np.argmin(losses)]
    return dict(
        terms=lambda d, a, b: -abs(d.y - a - b * d.x),
        data={"x": X, "y": Y},
        bounds=[REAL, REAL],
        start=[0, 0],
        nonsmooth=(0, 1),
        answer=Answer("ok", -min(losses), (intercept, slope)),
    )


# Ridges


def redundant_mean(mean, bounds):
    """Return a normal sample whose mean is a function of two coordinates."""
    return dict(
        terms=lambda d, a, b, sd: normal(d.y, mean(a, b), sd),
        data={"y": Y},
        bounds=[bounds, bounds, POSITIVE],
        start=[0.5, 1, 1],
        answer=Answer("unidentified", normal_height(Y - Y.mean()), (ANY, ANY, Y.std())),
    )


@problem
def only_a_sum_is_determined():
    return redundant_mean(lambda a, b: a + b, REAL)


@problem
def only_a_product_is_determined():
    return redundant_mean(lambda a, b: a * b, POSITIVE)


@problem
def ridge_that_ends_at_bounds():
    return redundant_mean(lambda a, b: a + b, POSITIVE)


@problem
def coordinate_with_no_effect():
    return redundant_mean(lambda a, b: a, POSITIVE)


@problem
def two_variances_that_only_add():
    return dict(
        terms=lambda d, a, b: normal(d.y, 0, np.sqrt(a**2 + b**2)),
        data={"y": Y},
        bounds=[POSITIVE, POSITIVE],
        start=[1, 2],
        answer=Answer("unidentified", normal_height(Y)),
    )


# Separation


def logistic_regression(x, y, answer):
    return dict(
        terms=lambda d, a, b: logistic(d.y, 1, a + b * d.x),
        data={"x": x, "y": y},
        bounds=[REAL, REAL],
        start=[0, 0],
        answer=answer,
    )


@problem
def complete_separation():
    return logistic_regression(X, GROUP, Answer("no_maximum", 0.0, (ANY, INF)))


@problem
def quasi_complete_separation():
    height = stats.bernoulli.logpmf([0, 0, 0, 1], 0.25).sum()
    answer = Answer("no_maximum", height, (special.logit(0.25), INF))
    return logistic_regression(GROUP, [0, 0, 0, 1, 1, 1, 1, 1], answer)


@problem
def nearly_separated():
    """Closed form: each group's log-odds is that of its own proportion."""
    height = stats.binom.logpmf([1, 9999], 10_000, [1e-4, 1 - 1e-4]).sum()
    return dict(
        terms=lambda d, a, b: logistic(d.y, 10_000, a + b * d.x),
        data={"x": [0, 1], "y": [1, 9999]},
        bounds=[REAL, REAL],
        start=[0, 0],
        answer=Answer("ok", height, (-np.log(9999), 2 * np.log(9999))),
    )


@problem
def poisson_group_with_no_events():
    height = stats.poisson.logpmf(COUNTS[:4], 1.5).sum()
    return dict(
        terms=lambda d, a, b: poisson(d.y, np.exp(a + b * d.x)),
        data={"x": GROUP, "y": COUNTS * (1 - GROUP)},
        bounds=[REAL, REAL],
        start=[0, 0],
        answer=Answer("no_maximum", height, (np.log(1.5), -INF)),
    )


# Finite limits, which are approached and never reached


@problem
def student_t_that_is_normal():
    """The degrees of freedom are at least 1, since near 0 there is a spike at every value."""

    def terms(d, mean, sd, df):
        exact = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(np.pi * df) / 2
        series = -np.log(2 * np.pi) / 2 - 1 / (4 * df) + 1 / (24 * df**2 * df)
        constant = where(df < 300, exact, series)  # the difference of gammaln loses its digits
        return constant - np.log(sd) - (df + 1) / 2 * np.log1p(((d.y - mean) / sd) ** 2 / df)

    return dict(
        terms=terms,
        data={"y": X},
        bounds=[REAL, POSITIVE, (1, INF)],
        start=[0, 1, 5],
        answer=Answer("no_maximum", normal_height(X - X.mean()), (X.mean(), X.std(), INF), 1e-4),
    )


@problem
def negative_binomial_that_is_poisson():
    def terms(d, mean, size):
        # Γ(y + size) / Γ(size) as a product, since a difference of gammaln loses its digits.
        rising = sum(np.log1p(k * (d.y > k) / size) for k in range(1, 4))
        return rising - (size + d.y) * np.log1p(mean / size) + d.y * np.log(mean) - gammaln(d.y + 1)

    y = np.array([2, 3, 3, 4, 2, 3, 4, 3])
    return dict(
        terms=terms,
        data={"y": y},
        bounds=[POSITIVE, POSITIVE],
        start=[1, 1],
        answer=Answer("no_maximum", stats.poisson.logpmf(y, 3).sum(), (3, INF), 1e-4),
    )


@problem
def saturation_curve_that_is_a_line():
    """The data bend upwards, so the best such curve is the limit: a line through the origin."""
    x = np.arange(1.0, 7.0)
    y = x + 0.05 * x**2
    height = stats.norm.logpdf(y, x * (x @ y) / (x @ x)).sum()
    return dict(
        terms=lambda d, top, half: normal(d.y, top * d.x / (half + d.x), 1),
        data={"x": x, "y": y},
        bounds=[POSITIVE, POSITIVE],
        start=[10, 5],
        answer=Answer("no_maximum", height, shortfall=1e-4),
    )


def skew_normal_sample(y):
    """The supremum is the half-normal that starts at the least value."""

    def terms(d, location, scale, slant):
        tail = special.log_ndtr(slant * (d.y - location) / scale)
        return np.log(2) + normal(d.y, location, scale) + tail

    height = len(y) * np.log(2) + normal_height(y - y.min())
    return dict(
        terms=terms,
        data={"y": y},
        bounds=[REAL, POSITIVE, REAL],
        start=[0, 1, 1],
        answer=Answer("no_maximum", height, (ANY, ANY, INF), 1e-2),
    )


@problem
def skew_normal_that_is_half_normal():
    return skew_normal_sample(np.array([0.1, 0.15, 0.3, 0.4, 0.7, 1.1, 1.6, 2.9]))


@problem
def skew_normal_with_a_maximum_below_its_limit():
    y = np.array([-0.51, -0.39, -0.19, 0.17, 0.19, 0.2, 0.31, 0.37, 0.44, 0.59,
                  0.85, 0.87, 0.91, 0.92, 1.2, 1.39, 1.5, 1.81, 1.89, 2.49])  # fmt: skip
    local = Answer("ok", -22.7064, shortfall=1e-4)  # where scipy.stats.skewnorm.fit stops
    return dict(skew_normal_sample(y), local=local)


# Spikes, whose height has no limit


@problem
def constant_data():
    return dict(normal_sample(Y), data={"y": np.full(4, 1.5)}, answer=Answer("no_maximum", INF))


@problem
def line_through_every_point():
    data = {"x": np.arange(5), "y": 1 + 2 * np.arange(5)}
    return dict(straight_line(X, Y), data=data, answer=Answer("no_maximum", INF))


@problem
def weibull_with_a_free_location():
    """With a shape below 1, the density of the least value grows as the location nears it."""
    y = np.array([1.01, 1.03, 1.1, 1.3, 1.9, 3.5, 8.0, 21.0])
    return dict(
        terms=lambda d, location, shape, scale: weibull(d.y - location, shape, scale),
        data={"y": y},
        bounds=[(-INF, y.min()), POSITIVE, POSITIVE],
        start=[0, 1, 1],
        answer=Answer("no_maximum", INF),
    )


@problem
def mixture_with_a_regular_maximum_beside_its_spikes():
    """The clusters are so far apart that each component is fitted to one of them alone."""

    def terms(d, mean_1, sd_1, mean_2, sd_2):
        return np.logaddexp(normal(d.y, mean_1, sd_1), normal(d.y, mean_2, sd_2)) - np.log(2)

    right = 30 + Y
    height = normal_height(X - X.mean()) + normal_height(Y - Y.mean()) - 16 * np.log(2)
    return dict(
        terms=terms,
        data={"y": np.r_[X, right]},
        bounds=[REAL, POSITIVE, REAL, POSITIVE],
        start=[1, 2, 30, 2],
        answer=Answer("ok", height, (X.mean(), X.std(), right.mean(), right.std())),
    )


# Integers


@problem
def change_point():
    """Every other split has a lower likelihood at its own two means."""
    height = stats.poisson.logpmf(COUNTS, np.array([1.5, 5.5])[GROUP]).sum()
    return dict(
        terms=lambda d, change, early, late: poisson(d.y, where(d.x < change, early, late)),
        data={"x": np.arange(8), "y": COUNTS},
        bounds=[(1, 7), POSITIVE, POSITIVE],
        start=[2, 1, 1],
        integers=(0,),
        answer=Answer("ok", height, (4, 1.5, 5.5)),
    )


@problem
def number_of_trials_in_the_thousands():
    """Closed form: the whole part of y / p, which lies between the values that are tried first."""
    return dict(
        terms=lambda d, trials: binomial(d.y, trials, 0.3),
        data={"y": [1000]},
        bounds=[(1000, INF)],
        start=[2000],
        integers=(0,),
        answer=Answer("ok", stats.binom.logpmf(1000, 3333, 0.3), (3333,)),
    )


@problem
def binomial_that_is_poisson():
    """The variance exceeds the mean, so the number of trials runs off."""
    return dict(
        terms=lambda d, trials, p: binomial(d.y, trials, p),
        data={"y": COUNTS},
        bounds=[(7, INF), UNIT],
        start=[10, 0.5],
        integers=(0,),
        answer=Answer("no_maximum", stats.poisson.logpmf(COUNTS, 3.5).sum(), (INF, ANY), 1e-4),
    )


@problem
def largest_serial_number():
    return dict(
        terms=lambda d, largest: -np.log(largest),
        data={"y": [19, 40, 42, 60]},
        bounds=[(60, INF)],
        start=[100],
        integers=(0,),
        answer=Answer("boundary", -4 * np.log(60), (60,)),
    )


@problem
def change_point_in_a_gap():
    """No row lies between 3 and 10, so every change in between fits as well."""
    case = change_point()
    data = {"x": [0, 1, 2, 3, 10, 11, 12, 13], "y": COUNTS}
    answer = Answer("unidentified", case["answer"].loglik, (ANY, 1.5, 5.5))
    return dict(case, data=data, bounds=[(1, 13), POSITIVE, POSITIVE], answer=answer)


# A variance of zero


def meta_analysis(total_variance):
    """The studies differ by far less than their own errors."""
    y = np.array([0.1, -0.2, 0.3])
    variance = np.array([1, 0.5, 2])
    mean = np.average(y, weights=1 / variance)
    height = stats.norm.logpdf(y, mean, np.sqrt(variance)).sum()
    return dict(
        terms=lambda d, mean, between: normal(d.y, mean, np.sqrt(total_variance(d.v, between))),
        data={"y": y, "v": variance},
        bounds=[REAL, POSITIVE],
        start=[0, 1],
        answer=Answer("boundary", height, (mean, 0)),
    )


@problem
def variance_between_studies_of_zero():
    return meta_analysis(lambda within, between: within + between)


@problem
def sd_between_studies_of_zero():
    """As a function of the standard deviation, the likelihood has no slope at the bound."""
    return meta_analysis(lambda within, between: within + between**2)


@problem
def sd_of_zero_with_a_slope_of_rounding_size():
    """The slope at the bound is 1e-17, as rounding may make it, so Newton's method steps off."""
    return meta_analysis(lambda within, between: within + between**2 - 1e-17 * between)


@problem
def sd_between_studies_that_is_small():
    """Closed form: the mean square is 1 + sd²."""
    y = np.hypot(1, 0.05) * np.array([-1, 1, -1, 1])
    return dict(
        terms=lambda d, sd: normal(d.y, 0, np.sqrt(1 + sd**2)),
        data={"y": y},
        bounds=[POSITIVE],
        start=[1],
        answer=Answer("ok", normal_height(y), (0.05,)),
    )


def with_random_effect(log_density):
    """Return terms that integrate a normal effect out of each row, by Gauss-Hermite quadrature.

    The slope at a standard deviation of zero is then a sum over the nodes, which cancels only to
    rounding error.
    """
    nodes, weights = special.roots_hermitenorm(5)
    weights = weights / weights.sum()

    def terms(d, mean, sd):
        parts = [w * np.exp(log_density(d.y, mean + sd * z)) for z, w in zip(nodes, weights)]
        return np.log(sum(parts))

    return terms


@problem
def binomial_random_effect_of_zero():
    """The counts vary less than binomial ones would."""
    y = np.array([2, 3, 2, 3, 2, 2])
    p = y.mean() / 5
    return dict(
        terms=with_random_effect(lambda y, log_odds: logistic(y, 5, log_odds)),
        data={"y": y},
        bounds=[REAL, POSITIVE],
        start=[0, 0.5],
        answer=Answer("boundary", stats.binom.logpmf(y, 5, p).sum(), (special.logit(p), 0)),
    )


@problem
def poisson_random_effect_of_zero():
    """The counts vary less than Poisson ones would."""
    y = np.array([2, 3, 1, 4, 2, 3, 2])
    height = stats.poisson.logpmf(y, y.mean()).sum()
    return dict(
        terms=with_random_effect(lambda y, log_mean: poisson(y, np.exp(log_mean))),
        data={"y": y},
        bounds=[REAL, POSITIVE],
        start=[0, 0.5],
        answer=Answer("boundary", height, (np.log(y.mean()), 0)),
    )


@problem
def sd_of_zero_where_the_formula_is_undefined():
    """The variance is 1 + sd², written so that it is 0 / 0 on the bound."""
    return meta_analysis(lambda within, between: within + between**2 * (between / between))


# Likelihoods for which no maximum can be established


@problem
def data_outside_the_support():
    data = {"y": [1.0, -2.0]}
    return dict(gamma_shape_and_rate(), data=data, answer=Answer("failed", -INF))


@problem
def rise_to_an_undeclared_jump():
    """The supremum, just short of 1, is neither attained nor on a bound or a constraint."""
    return dict(
        terms=lambda d, mean: normal(d.y, mean, 1) - where(mean < 1, 0.0, 50.0),
        data={"y": [2.5, 3.5]},
        bounds=[REAL],
        start=[0],
        answer=Answer("failed"),
    )


@problem
def rise_into_nan():
    """The formula is NaN beyond 1, where the likelihood is still rising."""
    return dict(
        terms=lambda d, mean: normal(d.y, mean, 1) + where(mean < 1, 0.0, np.nan),
        data={"y": [2.5, 3.5]},
        bounds=[REAL],
        start=[0],
        answer=Answer("failed"),
    )
