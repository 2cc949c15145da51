"""PyMC's random variables as named families and their wrappers.

PyMC turns some parameters into others as it builds a variable: a logit into a probability, a mean
into a chance of success, cutpoints into the classes' probabilities. Those steps are undone here,
so that an engine can use its own stable form of the family.
"""

from collections.abc import Callable

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.graph.op import Op
from pytensor.graph.traversal import ancestors
from scipy import special

from ppmle.core.likelihood import Array
from ppmle.description import expressions as ex
from ppmle.description import records
from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.records import Distribution, Named
from ppmle.reader.describing.tensors import Translator
from ppmle.reader.pytensor_ops import has_own_logp, inline, op_name, op_names

# Another package may use a family's name for another parameterisation.
_TRUSTED_PACKAGES = ("pymc.", "pytensor.", "ppmle.")

_ORDINAL_LINKS: dict[str, Callable[[Array], Array]] = {
    "ordered_logistic": special.expit,
    "ordered_probit": special.ndtr,
}
# The ends of the trial cutpoints. They are not symmetric, so that a wrong sign cannot match.
_TRIAL_CUTPOINTS = (-1.3, 0.9)
# Relative. It allows for rounding in PyMC's formulas, and the links differ by far more.
_SAME_PROBABILITY = 1e-6
# Relative. A literal number that PyMC and ppmle each computed may differ by rounding.
_SAME_NUMBER = 1e-14


class OwnFormula(Untranslatable):
    """A ``CustomDist`` whose log-density the user wrote."""


def distribution(rv: Variable, translate: Translator) -> Distribution:
    """Describe the distribution of a random variable, given its parents.

    Raises
    ------
    OwnFormula
        If the user wrote the log-density.
    Untranslatable
        If the distribution has no neutral form.
    """
    op = rv.owner.op
    if has_own_logp(rv):
        raise OwnFormula(f"the custom distribution {type(op).__name__}")
    if "CustomSymbolicDistRV" in op_names(op):
        return _transformed_draw(inline(rv), set(ancestors(rv.owner.inputs)), translate)
    return _wrapper(rv, translate) or _family(rv, translate)


# Distributions made of others


def _wrapper(rv: Variable, translate: Translator) -> Distribution | None:
    """Describe a distribution that PyMC builds from others, or return None if this is not one."""
    op = rv.owner.op
    inputs = rv.owner.inputs
    limit = translate.limit

    def inner(x: Variable) -> Distribution:
        return distribution(x, translate)

    match op_name(op):
        case "CensoredRV":
            base, lower, upper = inputs
            return records.Censored(inner(base), limit(lower), limit(upper))
        case "TruncatedRV":
            *base_inputs, lower, upper = inputs
            base = op.base_rv_op.make_node(*base_inputs).default_output()
            return records.Truncated(inner(base), limit(lower), limit(upper))
        case "TruncatedNormalRV":
            _rng, _size, mu, sigma, lower, upper = inputs
            normal = Named("normal", (translate(mu), translate(sigma)))
            return records.Truncated(normal, limit(lower), limit(upper))
        case "MixtureRV":
            _rng, weights, *components = inputs
            return records.Mixture(translate(weights), tuple(map(inner, components)))
        case "_HurdleRV":
            _rng, weights, _zero, base, *_ = inputs
            return records.Hurdle(inner(base), ex.last(translate(weights), 1))
        case "RandomWalkRV":
            initial, step, *_ = inputs
            return records.RandomWalk(inner(initial), inner(step))
        case "AutoRegressiveRV":
            coefficients, sigma, initial, *_ = inputs
            constant, rho = _autoregressive_terms(op, translate(coefficients))
            return records.Autoregression(inner(initial), constant, rho, translate(sigma))
    return None


def _autoregressive_terms(op: Op, coefficients: Expr) -> tuple[Expr, Expr]:
    """Split the coefficients of ``pm.AR`` into the constant and those of the lags."""
    if op.constant_term:
        return ex.last(coefficients, 0), ex.last(coefficients, slice(1, 1 + op.ar_order))
    return ex.number(0), ex.last(coefficients, slice(0, op.ar_order))


def _transformed_draw(
    draw: Variable, outside: set[Variable], translate: Translator
) -> Distribution:
    """Describe a draw that is a shift, multiple, exponential or inverse logit of another.

    ``draw`` is part of the graph that a ``CustomDist``'s ``dist`` returned, and ``outside`` holds
    everything that the graph was given.
    """
    op = draw.owner.op
    random_inputs = [x for x in draw.owner.inputs if _holds_a_draw(x, outside)]
    if _is_draw(draw):
        if random_inputs and op_name(op) != "MixtureRV":
            raise Untranslatable("a custom distribution made of several random draws")
        return distribution(draw, translate)
    name = op_name(getattr(op, "scalar_op", op))
    if len(random_inputs) == 1 and random_inputs[0].type.dtype.startswith("float"):
        others = [translate(x) for x in draw.owner.inputs if x is not random_inputs[0]]
        base = _transformed_draw(random_inputs[0], outside, translate)
        match name:
            case "Exp":
                return records.Mapped(base, "exp")
            case "Sigmoid":
                return records.Mapped(base, "expit")
            case "Add" | "Mul" if len(others) == 1:
                return records.Mapped(base, name.lower(), ex.unbroadcast(others[0]))
    raise Untranslatable(f"a custom distribution that applies {name} to a draw")


def _is_draw(x: Variable) -> bool:
    return x.owner is not None and hasattr(x.owner.op, "dist_params")


def _holds_a_draw(x: Variable, outside: set[Variable]) -> bool:
    return any(_is_draw(y) for y in ancestors([x], blockers=outside) if y not in outside)


# Named families


def _family(rv: Variable, translate: Translator) -> Named:
    """Describe a distribution by its name, in the parameters that the user gave if possible."""
    op = rv.owner.op
    name = _family_name(op)
    inputs = op.dist_params(rv.owner)
    if name == "categorical":
        ordinal = _ordinal(inputs[0], translate)
        if ordinal is not None:
            return ordinal
    args = tuple(map(translate, inputs))
    if name in ("bernoulli", "binomial"):
        p = ex.bare(ex.unbroadcast(args[-1]))
        if p.op == "expit":
            return Named(f"{name}_logit", (*args[:-1], p.args[0]))
    if name == "negative_binomial":
        size, p = args
        mean = _negative_binomial_mean(ex.unbroadcast(size), ex.bare(ex.unbroadcast(p)))
        if mean is not None:
            return Named("negative_binomial_mean", (mean, size))
    return Named(name, args)


def _family_name(op: Op) -> str:
    """Return the Op's name, provided that a class in a trusted package gave it."""
    name = getattr(op, "name", None)
    modules = [kind.__module__ for kind in type(op).__mro__ if vars(kind).get("name") == name]
    if not name or not any(module.startswith(_TRUSTED_PACKAGES) for module in modules):
        raise Untranslatable(f"the distribution {type(op).__name__.removesuffix('RV')}")
    return name


def _negative_binomial_mean(size: Expr, p: Expr) -> Expr | None:
    """Recover the mean from the formula for ``p``, in whose value a large size would lose it."""
    if p.op == "div" and p.args[1].op == "add":  # p = size / (mean + size)
        numerator, denominator = p.args
        mean, addend = denominator.args
        if _same(numerator, size) and _same(addend, size):
            return mean
    elif p.op == "expit" and p.args[0].op == "sub":  # p = expit(log(size) - log(mean))
        first, log_mean = p.args[0].args
        is_log_of_size = first.op == "log" and first.args[0] is size
        if is_log_of_size or _same(first, ex.apply("log", size)):
            return log_mean.args[0] if log_mean.op == "log" else ex.apply("exp", log_mean)
    return None


def _same(a: Expr, b: Expr) -> bool:
    if a is b:
        return True
    if a.op != "number" or b.op != "number":
        return False
    return bool(np.isclose(a.value, b.value, rtol=_SAME_NUMBER, atol=0))


def _ordinal(p: Variable, translate: Translator) -> Named | None:
    """Recognise the probabilities ``p[k] = F(cutpoints[k] - eta) - F(cutpoints[k - 1] - eta)``.

    PyMC keeps only their formula, which varies between versions. So each subtraction in it is given
    trial values, and the probabilities that follow are compared with those of each link F.
    """
    cutpoint_count = translate(p).shape[-1] - 1
    for difference in ancestors([p]):
        if not _is_subtraction(difference) or difference not in translate.done:
            continue
        if translate(difference).shape[-1:] != (cutpoint_count,):
            continue
        found = _ordinal_through(p, difference, translate)
        if found is not None:
            return found
    return None


def _is_subtraction(x: Variable) -> bool:
    return x.owner is not None and op_name(getattr(x.owner.op, "scalar_op", None)) == "Sub"


def _ordinal_through(p: Variable, difference: Variable, translate: Translator) -> Named | None:
    """Try ``difference`` as ``cutpoints - eta``, and then as ``eta - cutpoints``."""
    trial = np.linspace(*_TRIAL_CUTPOINTS, translate(difference).shape[-1])
    trial = trial.reshape(*[1] * (difference.ndim - 1), -1)
    left, right = map(translate, difference.owner.inputs)
    for cutpoints, eta, value in [(left, right, trial), (right, left, -trial)]:
        try:
            found = Translator({difference: ex.data(value)}, {})(p).value
        except (ValueError, IndexError):  # the probabilities depend on more than this difference
            return None
        for name, link in _ORDINAL_LINKS.items():
            expected = np.diff(link(trial), prepend=0, append=1)
            shapes_fit = eta.shape[-1] == 1 and found.shape == expected.shape
            if shapes_fit and np.allclose(found, expected, rtol=_SAME_PROBABILITY, atol=0):
                return Named(name, (ex.last(eta, 0), cutpoints))
    return None
