"""The plots of a fit draw the right numbers, in the user's axes, with names as plain text."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from ppmle.storage import files
from tests import cases
from tests.fits import values
from tests.fitted_cases import fitted, quiet


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_a_sample_is_drawn_against_its_distribution(tmp_path):
    fit = fitted("gamma_groundbeef")
    x = cases.data("gamma_groundbeef")["serving"]
    alpha, rate = values(fit)
    exact = stats.gamma(alpha, scale=1 / rate)
    fit.save(tmp_path / "fit.nc")
    data = files.read(tmp_path / "fit.nc").snapshot.plot
    assert_allclose(data["expected"], len(x) * np.diff(exact.cdf(data["edges"])))
    figure, axes = plt.subplots(1, 2)
    assert fit.plot(axes=axes) is figure
    assert sum(bar.get_height() for bar in axes[0].patches) == len(x)
    theoretical, empirical = axes[1].lines[0].get_data()
    assert_allclose(theoretical, exact.ppf((np.arange(len(x)) + 0.5) / len(x)))
    assert_allclose(empirical, np.sort(x))


def test_a_regression_is_drawn_against_its_means():
    fit = fitted("negbin_quine")
    assert_allclose(fit.plot().axes[0].lines[0].get_xdata(), fit.estimates["mu"], 1e-7)
    with pytest.raises(ppmle.InputError, match="2 matplotlib axes"):
        fit.plot(axes=plt.subplots()[1])


def test_a_profile_is_drawn_with_its_cut_off():
    profile = fitted("pareto_income").profile("nu")
    (figure, axes) = plt.subplots()
    assert profile.plot(axes) is figure
    lines = {line.get_label(): line for line in axes.lines}
    assert "quadratic" not in lines
    assert_allclose(lines["95% cut-off"].get_ydata(), stats.chi2.ppf(0.95, 2))
    assert [text.get_text() for text in axes.texts] == ["bound"]


def test_names_are_never_read_as_mathematics():
    names = [r"$\nonsense{$ a", r"$_^$ b"]
    with pm.Model(coords={"k": names}) as model:
        y = np.random.default_rng(0).normal(size=(9, 2))
        pm.Normal(names[0], pm.Flat("mu", dims="k"), 1, observed=y)
    fit = quiet(model)
    labels = [f"mu[{name}]" for name in names]
    figures = fit.plot(), fit.plot_profiles(), fit.contour(*labels, points=8).plot()
    for figure in figures:
        figure.draw_without_rendering()
    assert [axes.get_xlabel() for axes in figures[1].axes] == labels


@pytest.mark.parametrize(
    ("case", "title"),
    [("gamma_groundbeef", "serving"), ("negbin_quine", "days"), ("weibull_censored_lung", "time")],
)
def test_an_axis_has_the_name_of_the_column(case, title):
    left, _ = fitted(case).plot().axes
    assert title in (left.get_xlabel(), left.get_ylabel())


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(1871, 1901, name="year"),
        pd.date_range("2020-01-01", periods=30, name="day", tz="UTC"),
    ],
    ids=["years", "dates"],
)
def test_a_series_is_drawn_against_its_own_labels(index, tmp_path):
    flow = pd.Series(np.random.default_rng(0).normal(size=30), index, name="flow")
    fit = quiet(ppmle.models.ar(flow))
    fit.save(tmp_path / "fit.nc")
    for each in (fit, ppmle.load(tmp_path / "fit.nc")):
        figure = each.plot()
        figure.draw_without_rendering()
        left, _ = figure.axes
        assert (left.get_xlabel(), left.get_ylabel()) == (index.name, "flow")
        assert list(left.lines[0].get_xdata()) == list(
            index.to_numpy(float if index.name == "year" else "M8[us]")
        )


def test_a_declared_series_is_drawn_against_its_coordinates():
    with pm.Model(coords={"year": range(1990, 1995)}) as model:
        start = pm.Normal.dist(0, 1)
        y = [0.3, 1, 0.2, 2, 3]
        pm.GaussianRandomWalk("y", 0, pm.HalfNormal("s"), init_dist=start, observed=y, dims="year")
    left, _ = quiet(model).plot().axes
    assert left.get_xlabel() == "year"
    assert list(left.lines[0].get_xdata()) == list(range(1990, 1995))
