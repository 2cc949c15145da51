"""A saved result opens whole, and a file that is not one gets a clear error."""

import io

import arviz as az
import h5netcdf
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import ppmle
from ppmle import models
from tests.fits import irregular, regular
from tests.storage.saved_models import X, Y, line

MAKERS = {
    "fit": lambda: regular(line(), weights=[1, 2] * 4, seed=5),
    "edge": lambda: irregular(models.pareto(Y), "boundary"),
    "study": lambda: ppmle.simulate(
        models.gamma(Y), {"alpha": 2, "beta": 1}, n=[5, 20], replicates=40
    ),
    "comparison": lambda: ppmle.compare(models.gamma(Y), engines=["scipy"]),
}


def table(result):
    return result.table() if isinstance(result, ppmle.Comparison) else result.summary()


def picture(result):
    figure = result.plot()
    image = io.BytesIO()
    figure.savefig(image, format="raw", dpi=50)
    plt.close(figure)
    return np.frombuffer(image.getvalue(), np.uint8)


@pytest.mark.slow
@pytest.mark.parametrize("kind", MAKERS)
def test_a_loaded_result_prints_summarises_and_plots_as_it_did(kind, tmp_path):
    result = MAKERS[kind]()
    result.save(tmp_path / "first.nc")
    ppmle.load(tmp_path / "first.nc").save(tmp_path / "again.nc")
    loaded = ppmle.load(tmp_path / "again.nc")
    assert (str(loaded), loaded._repr_html_()) == (str(result), result._repr_html_())
    pd.testing.assert_frame_equal(table(loaded), table(result), check_exact=True)
    assert_array_equal(picture(loaded), picture(result))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["again.nc", "first.nc"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    fit = MAKERS["fit"]()
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    fit.save(path)
    return fit, path


def test_arviz_opens_it_and_it_states_its_origin(saved):
    fit, path = saved
    assert_allclose(az.from_netcdf(path)["posterior"]["sigma"].mean(), fit.estimates["sigma"], 0.02)
    attrs = xr.load_dataset(path, engine="h5netcdf").attrs
    assert (attrs["format_version"], attrs["seed"], attrs["pymc_version"]) == (1, 5, pm.__version__)


def test_what_needs_the_model_asks_for_it_and_works_with_it(saved):
    fit, path = saved
    alone = ppmle.load(path)
    whole = ppmle.load(path, model=line())
    xr.testing.assert_identical(alone.estimates, fit.estimates)
    xr.testing.assert_identical(alone.se(), fit.se())
    with pytest.raises(ppmle.InferenceError, match="model="):
        alone.confint()
    assert_allclose(whole.confint(), fit.confint(), 1e-7)
    assert_allclose(whole.cov("opg"), fit.cov("opg"), 1e-7)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: line(y=Y + 1), "not those"),
        (lambda: line(x=X**2), "not the model"),
        (lambda: models.normal(Y), "not the model|weights"),
    ],
)
def test_another_model_is_refused(saved, model, message):
    with pytest.raises(ppmle.InputError, match=message):
        ppmle.load(saved[1], model=model())


def test_a_damaged_foreign_or_newer_file_gets_a_clear_error(saved, tmp_path):
    whole = saved[1].read_bytes()
    path = tmp_path / "other.nc"
    number = np.float64(saved[0].estimates["sigma"]).tobytes()
    for content in (b"", b"x,y\n1,2\n", whole[: len(whole) // 2], whole.replace(number, bytes(8))):
        path.write_bytes(content)
        with pytest.raises(ppmle.InputError, match="damaged, or is not"):
            ppmle.load(path)
    path.write_bytes(whole)
    with h5netcdf.File(path, "r+") as file:
        file["ppmle"].attrs["format_version"] = 99
    with pytest.raises(ppmle.InputError, match="newer ppmle"):
        ppmle.load(path)
    with pytest.raises(ppmle.InputError, match="no file"):
        ppmle.load(tmp_path / "absent.nc")


def test_a_failed_save_leaves_the_earlier_file(saved, tmp_path, monkeypatch):
    def fill_the_disk(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "fit.nc").write_bytes(b"earlier")
    monkeypatch.setattr("os.fsync", fill_the_disk)
    with pytest.raises(ppmle.InputError, match="No space left"):
        saved[0].save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]
