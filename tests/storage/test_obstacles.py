"""Saving where names are awkward, a file is private or the disk is full."""

import tempfile
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import ppmle
from ppmle import models
from tests.scripts import run_script

SAMPLE = [1.2, 0.7, 3.1, 2.2, 1.9, 4.0]


@pytest.mark.slow
def test_saving_keeps_a_private_file_private(tmp_path):
    run_script(
        """
        import os, stat, ppmle

        os.umask(0o022)
        fit = ppmle.fit(ppmle.models.gamma([1.2, 0.7, 3.1, 2.2, 1.9, 4.0]))
        fit.save("fit.nc")
        os.chmod("fit.nc", 0o600)
        fit.save("fit.nc")
        mode = stat.S_IMODE(os.stat("fit.nc").st_mode)
        assert mode == 0o600, oct(mode)
    """,
        tmp_path,
    )


def test_parameter_named_like_a_dimension_of_the_draws():
    for name in ("draw", "chain"):
        with pm.Model() as model:
            pm.Normal("y", pm.Flat(name), 1, observed=SAMPLE)
        with tempfile.TemporaryDirectory() as folder:
            fit = ppmle.fit(model)
            fit.save(Path(folder, "fit.nc"))
            # Closed form: the mean.
            assert_allclose(ppmle.load(Path(folder, "fit.nc")).estimates[name], np.mean(SAMPLE))
            fit.to_arviz()


def test_names_and_labels_that_netcdf_cannot_hold():
    for name, labels in ((".", ["a", "b"]), ("v", ["a\0b", "c"])):
        with pm.Model(coords={"k": labels}) as model:
            pm.Normal("y", pm.Flat(name, dims="k")[[0, 0, 1, 1]], 1, observed=[1.0, 2, 3, 5])
        with tempfile.TemporaryDirectory() as folder:
            ppmle.fit(model).save(Path(folder, "fit.nc"))
            # Closed form: each pair's mean.
            assert_allclose(ppmle.load(Path(folder, "fit.nc")).estimates[name], [1.5, 4])


@pytest.mark.slow
def test_save_on_a_full_disk(tmp_path):
    run_script(
        """
        import gc, os, resource, signal, ppmle

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        fit = ppmle.fit(ppmle.models.gamma([1.2, 0.7, 3.1, 2.2, 1.9, 4.0]))
        fit.save("fit.nc")
        size, before = os.path.getsize("fit.nc"), resource.getrlimit(resource.RLIMIT_FSIZE)
        for room in (size // 10, size // 2):  # a limit on a file's size stands for the full disk
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
            try:
                fit.save("fit.nc")
            except ppmle.PpmleError:
                pass
            else:
                raise AssertionError("the file cannot have been written")
            gc.collect()
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
            assert ppmle.load("fit.nc").loglik == fit.loglik
            assert os.listdir() == ["fit.nc"], os.listdir()
    """,
        tmp_path,
    )


@pytest.mark.slow
def test_checkpoint_on_a_full_disk(tmp_path):
    run_script(
        """
        import contextlib, resource, signal, ppmle

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        model = ppmle.models.gamma([1.2, 0.7, 3.1, 2.2, 1.9, 4.0])
        fit, before = ppmle.fit(model), resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, before[1]))
        with contextlib.suppress(ppmle.PpmleError):
            ppmle.simulate(model, fit, replicates=2000, checkpoint="run")
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        resumed = ppmle.simulate(model, fit, replicates=2000, checkpoint="run")
        assert resumed.estimates.equals(ppmle.simulate(model, fit, replicates=2000).estimates)
    """,
        tmp_path,
    )


@pytest.mark.slow
def test_outputs_that_cannot_be_written(tmp_path):
    model = models.gamma(SAMPLE)
    obstacle = tmp_path / "file"  # not a folder, so nobody can write under it
    obstacle.touch()
    with pytest.raises(ppmle.InputError, match="a folder that exists"):
        ppmle.export(model, "scipy", obstacle / "output")
    with pytest.raises(ppmle.InputError, match="Cannot write"):
        ppmle.compare(model, engines=["scipy"]).to_html(obstacle / "output")
