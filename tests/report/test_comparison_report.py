"""A comparison as text, table, plot and page."""

from html.parser import HTMLParser

import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot as plt

from ppmle import Comparison, InputError
from ppmle.records.comparison import ComparisonRecord, EngineResult

NAME = "<script>alert(1)</script> $x^$"


def fitted(verdict, shift=0.0, message=""):
    def dataset(b, edge):
        return xr.Dataset({"b": ("term", b), NAME: edge}, {"term": ["one", "age"]})

    estimates = dataset([1.5 + shift, -2.0], 250.0)
    se = dataset([0.25, 0.5], np.nan)
    return EngineResult(verdict, message, estimates, se, -12.5, density_digits=14.7, fit_time=0.1)


@pytest.fixture
def comparison():
    results = {
        "scipy": fitted("agrees"),
        "r": fitted("stopped early", 0.5, "it ended <b>2</b> lower"),
        "stan": EngineResult("failed", "no answer"),
    }
    return Comparison(
        ComparisonRecord(fitted("boundary"), results, {"numpyro": "pip install numpyro"})
    )


def test_text_leads_with_the_verdict_and_fits_80_columns(comparison):
    lines = str(comparison).splitlines()
    assert lines[0] == "NO AGREEMENT with r and stan."
    assert max(map(len, lines)) <= 80
    assert lines[5].split() == ["r", "STOPPED", "EARLY", "-12.5", "14", "0.10"]
    assert "numpyro is not installed: pip install numpyro" in lines


def test_an_engine_that_cannot_translate_does_not_count_against_the_rest():
    results = {"scipy": fitted("agrees"), "r": EngineResult("cannot translate")}
    assert Comparison(ComparisonRecord(fitted("ok"), results)).agrees


def test_the_table_has_each_estimate_beside_its_error(comparison):
    table = comparison.table()
    assert list(table.columns[:4]) == ["verdict", "b[one]", "se(b[one])", "b[age]"]
    assert table.loc["r", "b[one]"] == 2.0
    assert np.isnan(table.loc["stan", "b[one]"])


def test_the_plot_has_a_panel_for_each_element_and_wald_intervals(comparison):
    figure = comparison.plot("b")
    assert [axes.get_title() for axes in figure.axes] == ["b[one]", "b[age]"]
    *_, interval, _ = figure.axes[0].lines
    assert interval.get_xdata() == pytest.approx([2 - 0.49, 2 + 0.49], abs=1e-4)
    plt.close(figure)
    with pytest.raises(InputError, match="Unknown name"):
        comparison.plot("c")


def test_the_page_is_self_contained_and_names_stay_text(comparison, tmp_path):
    tags = []
    words = []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

        def handle_data(self, data):
            words.append(data)

    figures = plt.get_fignums()
    comparison.to_html(tmp_path / "report.html")
    Reader().feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not {"script", "b", "link"} & {tag for tag, _ in tags}
    assert [a["src"][:15] for _, a in tags if "src" in a] == ["data:image/png;"]
    assert NAME in words
    assert plt.get_fignums() == figures
