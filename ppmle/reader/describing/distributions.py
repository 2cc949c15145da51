"""PyMC's random variables as named families and their wrappers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pymc.logprob.abstract import _logprob
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from scipy import special

from ppmle.description import expressions as ex
from ppmle.description import records
from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.records import Distribution, Named
from ppmle.reader.describing.tensors import Translator, inline

_TRUSTED = ("pymc.", "pytensor.", "ppmle.")
_LINKS: dict[str, Callable] = {"ordered_logistic": special.expit, "ordered_probit": special.ndtr}


class OwnFormula(Untranslatable):
    """A ``CustomDist`` whose log-density the user wrote."""


def distribution(rv: Variable, translate: Translator) -> Distribution:
    """Describe the distribution of a random variable, given its parents."""
    op, inputs = rv.owner.op, rv.owner.inputs
    kinds = [kind.__name__ for kind in type(op).__mro__]

    def inner(x: Variable) -> Distribution:
        return distribution(x, translate)

    def limits(lower: Variable, upper: Variable) -> list[Expr | None]:
        both = [ex.loosen(translate(x)) for x in (lower, upper)]
        return [None if x.value is not None and np.isinf(x.value).all() else x for x in both]

    if "CustomDistRV" in kinds or ("CustomSymbolicDistRV" in kinds and _has_logp(op)):
        raise OwnFormula(f"the custom distribution {kinds[0]}")
    if "CustomSymbolicDistRV" in kinds:
        return _mapped(inline(rv), set(ancestors(inputs)), translate)
    match kinds[0]:
        case "CensoredRV":
            return records.Censored(inner(inputs[0]), *limits(*inputs[1:]))
        case "TruncatedRV":
            base = op.base_rv_op.make_node(*inputs[:-2]).default_output()
            return records.Truncated(inner(base), *limits(*inputs[-2:]))
        case "TruncatedNormalRV":
            normal = Named("normal", tuple(map(translate, inputs[2:4])))
            return records.Truncated(normal, *limits(*inputs[4:]))
        case "MixtureRV":
            return records.Mixture(translate(inputs[1]), tuple(map(inner, inputs[2:])))
        case "_HurdleRV":
            return records.Hurdle(inner(inputs[3]), ex.last(translate(inputs[1]), 1))
        case "RandomWalkRV":
            return records.RandomWalk(inner(inputs[0]), inner(inputs[1]))
        case "AutoRegressiveRV":
            rho, skip = translate(inputs[0]), int(op.constant_term)
            constant = ex.last(rho, 0) if skip else ex.number(0)
            lags = ex.last(rho, slice(skip, skip + op.ar_order))
            return records.Autoregression(inner(inputs[2]), constant, lags, translate(inputs[1]))
    return _named(rv, translate)


def _has_logp(op: Any) -> bool:
    return type(op) in _logprob.registry


def _named(rv: Variable, translate: Translator) -> Named:
    op = rv.owner.op
    name = getattr(op, "name", None)
    # Another package may use the same name for another parameterisation.
    homes = [kind.__module__ for kind in type(op).__mro__ if vars(kind).get("name") == name]
    if not name or not any(home.startswith(_TRUSTED) for home in homes):
        raise Untranslatable(f"the distribution {type(op).__name__.removesuffix('RV')}")
    inputs = op.dist_params(rv.owner)
    if name == "categorical" and (ordinal := _ordinal(inputs[0], translate)):
        return ordinal
    args = tuple(map(translate, inputs))
    chance = ex.bare(ex.loosen(args[-1])) if args else None
    if chance and name in ("bernoulli", "binomial") and chance.op == "expit":
        return Named(f"{name}_logit", (*args[:-1], chance.args[0]))
    if chance and name == "negative_binomial" and (mean := _mean(ex.loosen(args[0]), chance)):
        return Named("negative_binomial_mean", (mean, args[0]))
    return Named(name, args)


def _mean(size: Expr, p: Expr) -> Expr | None:
    """Recover the mean from p = size / (mean + size), in which a large size would lose it."""

    def same(a: Expr, b: Expr) -> bool:
        return a is b or (
            a.op == "number" and b.op == "number" and np.isclose(a.value, b.value, 1e-14, 0)
        )

    if p.op == "div" and p.args[1].op == "add":
        top, (mean, again) = p.args[0], p.args[1].args
        return mean if same(top, size) and same(again, size) else None
    if p.op == "expit" and p.args[0].op == "sub":
        first, second = p.args[0].args
        log_size = ex.apply("log", size)
        if same(first, log_size) or (first.op == "log" and first.args[0] is size):
            return second.args[0] if second.op == "log" else ex.apply("exp", second)
    return None


def _ordinal(p: Variable, translate: Translator) -> Named | None:
    """Recognise probabilities that are the steps of a link function of cutpoints less eta.

    PyMC keeps only their formula, which varies between versions. So each difference in it is given
    trial values, and the probabilities that follow are compared with those of each link.
    """
    classes = translate(p).shape[-1]
    for candidate in ancestors([p]):
        scalar = getattr(candidate.owner and candidate.owner.op, "scalar_op", None)
        if type(scalar).__name__ != "Sub" or candidate not in translate.done:
            continue
        if translate(candidate).shape[-1:] != (classes - 1,):
            continue
        trial = np.linspace(-1.3, 0.9, classes - 1).reshape(*[1] * (candidate.ndim - 1), -1)
        for sign in (1, -1):
            cutpoints, eta = map(translate, candidate.owner.inputs[::sign])
            try:
                found = Translator({candidate: ex.data(sign * trial)}, {})(p).value
            except (ValueError, IndexError):  # the probabilities depend on more than this
                break
            for name, link in _LINKS.items():
                steps = np.diff(link(trial), prepend=0, append=1)
                fits = eta.shape[-1] == 1 and found.shape == steps.shape
                if fits and np.allclose(found, steps, rtol=1e-6, atol=0):
                    return Named(name, (ex.last(eta, 0), cutpoints))
    return None


def _mapped(draw: Variable, outside: set[Variable], translate: Translator) -> Distribution:
    """Describe a draw that is a shift, multiple, exponential or inverse logit of another."""

    def random(x: Variable) -> bool:
        inside = (y for y in ancestors([x], blockers=outside) if y not in outside)
        return any(y.owner is not None and hasattr(y.owner.op, "dist_params") for y in inside)

    op, inputs = draw.owner.op, draw.owner.inputs
    if hasattr(op, "dist_params"):
        if any(random(x) for x in inputs if type(op).__name__ != "MixtureRV"):
            raise Untranslatable("a custom distribution made of several random draws")
        return distribution(draw, translate)
    kind = type(getattr(op, "scalar_op", op)).__name__
    draws = [x for x in inputs if random(x)]
    if len(draws) == 1 and draws[0].type.dtype.startswith("float"):
        others = [translate(x) for x in inputs if x is not draws[0]]
        base = _mapped(draws[0], outside, translate)
        if kind in ("Exp", "Sigmoid"):
            return records.Mapped(base, "exp" if kind == "Exp" else "expit")
        if kind in ("Add", "Mul") and len(others) == 1:
            return records.Mapped(base, kind.lower(), ex.loosen(others[0]))
    raise Untranslatable(f"a custom distribution that applies {kind} to a draw")
