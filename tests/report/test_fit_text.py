"""The printed fit holds what a reader needs, and nothing empty or endless."""

import numpy as np
import pymc as pm
import pytest

from tests.fitted_cases import fitted, quiet


def headings(fit):
    return next(line for line in str(fit).splitlines() if "estimate " in f"{line} ").split()


def test_a_column_is_printed_only_if_it_holds_something():
    assert headings(fitted("gamma_groundbeef")) == ["estimate", "SE"]
    assert headings(fitted("normal_mle2")) == ["estimate", "SE", "z", "p"]
    assert ">z<" not in fitted("gamma_groundbeef")._repr_html_()
    assert ">z<" in fitted("normal_mle2")._repr_html_()


@pytest.mark.parametrize("as_one_variable", [True, False])
def test_a_curve_does_not_flood_the_fit(as_one_variable):
    with pm.Model() as model:
        rate = pm.HalfNormal("rate")
        pm.Deterministic("mean", 1 / rate)
        curve = pm.math.exp(-rate * np.arange(1, 41))
        for k in [slice(None)] if as_one_variable else range(40):
            pm.Deterministic("curve" if as_one_variable else f"curve_{k}", curve[k])
        pm.Exponential("y", rate, observed=[3.0, 9, 20])
    fit = quiet(model)
    lines = str(fit).splitlines()
    assert {"rate", "mean"} <= {line.split(" ")[0] for line in lines}
    assert sum(line.endswith("derived") for line in lines) == (1 if as_one_variable else 16)
    assert "Not shown: curve" in str(fit)
    assert len(fit.table()) == 42
