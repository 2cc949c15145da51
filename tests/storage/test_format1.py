"""What released versions left on disk opens, whole.

The files in tests/data/saved were written by a release in that format, each with the tables that
it gave then. None is ever replaced.
"""

import shutil
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import ppmle
from ppmle.storage import files, format1
from ppmle.storage.values import Tagged, encode
from tests.fits import regular
from tests.storage import saved_models
from tests.storage.test_saving import picture, table

SAVED = Path(__file__).parent.parent / "data" / "saved"
FORMAT_1 = SAVED / "format-1"


def then(name):
    return pd.read_csv(FORMAT_1 / f"{name}.csv", index_col=0)


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.nc")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_files_of_every_format_still_open(path):
    result = ppmle.load(path)
    numbers = table(result).select_dtypes("number").columns
    assert len(numbers) >= 4
    expected = pd.read_csv(path.with_suffix(".csv"))
    assert_allclose(table(result)[numbers].astype(float), expected[numbers], 1e-9)
    assert str(result)
    assert picture(result).std() > 0


@pytest.mark.filterwarnings("ignore::ppmle.PpmleWarning")
@pytest.mark.parametrize("name", saved_models.FITS)
def test_a_saved_fit_takes_its_model_back(name):
    declare, options = saved_models.FITS[name]
    loaded = ppmle.load(FORMAT_1 / f"{name}.nc", model=declare())
    assert_allclose(loaded.confint(), then(f"{name}-intervals"), 1e-6)
    fresh = ppmle.fit(declare(), check=False, **options)
    assert loaded.status == fresh.status
    # 0.1.0 recorded no reason.
    assert loaded.problems == tuple(replace(finding, reason="") for finding in fresh.problems)
    xr.testing.assert_allclose(loaded.estimates, fresh.estimates, rtol=1e-6)
    xr.testing.assert_allclose(loaded.se(), fresh.se(), rtol=1e-6)


@pytest.mark.parametrize("model", [None, saved_models.counts_by_site()], ids=["alone", "model"])
def test_a_saved_hierarchy_has_its_effects(model):
    modes = ppmle.load(FORMAT_1 / "hierarchy.nc", model=model).conditional_modes()
    pd.testing.assert_frame_equal(modes, then("hierarchy-modes"), rtol=1e-6)


def outline(content):
    """Return the tags, keys and kinds of what a file holds, with none of its numbers."""
    if isinstance(content, Tagged):
        fields = {key: x for key, x in content.fields.items() if key != "better"}
        return content.tag, outline(fields)
    if isinstance(content, dict):
        return {key: outline(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [outline(value) for value in content]
    if isinstance(content, xr.Dataset):
        return {name: (x.dims, x.dtype) for name, x in content.variables.items()}, content.attrs
    return type(content)


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.nc")), ids=lambda path: path.name)
def test_what_is_written_today_is_still_format_1(path, monkeypatch):
    saved = files.read(path)
    monkeypatch.setattr(files, "from_content", lambda kind, content: (kind, content))
    assert outline(format1.to_content(saved)) == outline(files.read(path))


class NoWork(Executor):
    def submit(self, task, *arguments):
        pytest.fail("a finished chunk was run again")


def test_checkpoints_resume_and_hold_what_their_seeds_still_give(tmp_path):
    def study(**options):
        truth = {"alpha": 2, "beta": 1}
        model = saved_models.gamma()
        return ppmle.simulate(model, truth, n=[5, 20], replicates=20, null={"alpha": 2}, **options)

    def bootstrap(**options):
        return regular(saved_models.gamma()).bootstrap(replicates=20, **options)

    for name, run in {"study": study, "bootstrap": bootstrap}.items():
        folder = shutil.copytree(FORMAT_1 / f"{name}-checkpoint", tmp_path / name)
        resumed = run(checkpoint=folder, executor=NoWork())
        pd.testing.assert_frame_equal(resumed.summary(), run().summary(), rtol=1e-6)


def test_an_older_file_goes_through_each_later_migration(monkeypatch):
    def noting(text):
        def migrate(kind, content):
            assert kind == "fit"
            content["record"].fields["notes"] += (text,)
            return content

        return migrate

    monkeypatch.setattr(files, "FORMAT", 3)
    monkeypatch.setattr(files, "MIGRATIONS", {1: noting("to 2"), 2: noting("to 3")})
    assert files.read(FORMAT_1 / "map.nc").record.notes[-2:] == ("to 2", "to 3")


def test_what_the_format_has_no_place_for_is_not_saved(tmp_path):
    @dataclass
    class Novelty:
        size: int

    for value in (Novelty(1), {1, 2}, {"nested": [Decimal(1)]}):
        with pytest.raises(TypeError, match="no place"):
            encode(value, [])
    study = files.read(FORMAT_1 / "study.nc")
    with pytest.raises(TypeError, match="no word for 'height'"):
        files.write(
            tmp_path / "a.nc", replace(study, data=study.data.rename(loglik="height")), {}, 0
        )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "labels",
    [
        pd.period_range("2024-01", periods=4, freq="M"),
        pd.to_timedelta([1, 2, 3, 4], "D"),
        pd.interval_range(0, 4),
        pd.date_range("2024-01-01", periods=4, tz="Europe/Paris"),
        [Decimal(k) for k in range(4)],
    ],
    ids=["periods", "durations", "intervals", "zoned", "decimals"],
)
def test_labels_of_any_type_keep_their_text(labels, tmp_path):
    with pm.Model(coords={"when": labels}) as model:
        mu = pm.Flat("mu", dims="when")
        pm.Deterministic("double", 2 * mu, dims="when")
        pm.Normal("y", mu, 1, observed=[1.0, 2.0, 4.0, 8.0], dims="when")
    fit = regular(model, check=False)
    fit.save(tmp_path / "fit.nc")
    loaded = ppmle.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fit)
    assert_array_equal(loaded.estimates["double"], np.asarray(fit.estimates["double"]))
