"""A seed gives one study, wherever it runs and however often it is interrupted."""

import os
import pickle
import signal
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ppmle import InputError, PpmleError, models, simulate
from tests.fits import saved_arrays

TRUTH = {"alpha": 2.0, "beta": 0.5}
OPTIONS = {"n": 30, "replicates": 700, "seed": 5, "memory": 2**19, "profiled": 200}


def study(model=None, truth=TRUTH, **changes):
    return simulate(model or models.gamma([1.0, 2.0, 4.0]), truth, **{**OPTIONS, **changes})


@pytest.fixture(scope="module")
def usual():
    return saved_arrays(study())


class Breaking(Executor):
    """Runs each task at once, until it has run ``limit``."""

    def __init__(self, limit=np.inf):
        self.limit = limit
        self.ran = []

    def submit(self, task, start, stop):
        future = Future()
        if len(self.ran) < self.limit:
            self.ran.append((start, stop))
            future.set_result(task(start, stop))
        else:
            future.set_exception(ConnectionError("the machine went away"))
        return future


def test_workers_chunks_and_the_number_of_replicates_change_nothing(usual):
    with ThreadPoolExecutor(3) as pool:
        assert saved_arrays(study(executor=pool)).identical(usual)
    other = saved_arrays(study(memory=2**30, replicates=900, n=[7, 30]))
    other = other.sel(n=[30]).isel(replicate=slice(700))
    for name in ("estimates", "se_hessian", "scores", "lr"):
        assert_allclose(other[name], usual[name], rtol=1e-7)
    assert not np.isin(saved_arrays(study(seed=6))["estimates"], usual["estimates"]).any()


def test_a_run_resumes_from_its_checkpoint(usual, tmp_path):
    with pytest.raises(ConnectionError):
        study(executor=(first := Breaking(4)), checkpoint=tmp_path)
    damaged = next(tmp_path.glob("chunk-0-0-*"))
    damaged.write_bytes(damaged.read_bytes()[:500])
    assert saved_arrays(study(executor=(second := Breaking()), checkpoint=tmp_path)).identical(
        usual
    )
    assert set(first.ran) & set(second.ran) == {first.ran[0]}
    fewer = study(executor=Breaking(0), checkpoint=tmp_path, replicates=50, memory=2**25)
    assert_array_equal(saved_arrays(fewer)["estimates"], usual["estimates"][:, :, :50])
    study(executor=(third := Breaking()), checkpoint=tmp_path, replicates=710, memory=2**25)
    assert third.ran == [(700, 710)]


def test_a_checkpoint_from_another_study_is_refused_and_left_alone(tmp_path):
    study(checkpoint=tmp_path, replicates=5)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pm.Model() as by_scale:
        pm.Gamma("x", pm.HalfFlat("alpha"), 1 / pm.HalfFlat("beta"), observed=[1.0, 2.0])
    for changes, what in [
        ({"seed": 6}, "seed"),
        ({"truth": {**TRUTH, "beta": 0.6}}, "truth"),
        ({"kinds": "opg"}, "kinds"),
        ({"model": by_scale}, "model or data"),
    ]:
        with pytest.raises(InputError, match=f"another study.*{what}"):
            study(checkpoint=tmp_path, **changes)
    with pytest.raises(InputError, match="cannot serve"):
        study(checkpoint=next(iter(before)))
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}


def test_a_worker_that_computes_something_else_is_refused():
    class Sending(Breaking):
        def submit(self, task, *span):
            return super().submit(pickle.loads(pickle.dumps(task)), *span)

    unseeded = np.random.default_rng(0)
    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.Flat("mu"),
            logp=lambda y, mu: -((y - mu) ** 2) / 2,
            random=lambda mu, rng, size: unseeded.normal(mu, 1, size),
            observed=[0.0],
        )
    with pytest.raises(PpmleError, match="A worker gives"):
        study(model, {"mu": 1}, executor=Sending())


@pytest.mark.slow
def test_a_dask_cluster_whose_worker_dies(tmp_path):
    distributed = pytest.importorskip("distributed")
    parent = os.getpid()
    fuse = tmp_path / "fuse"

    def random(mu, rng, size):
        if os.getpid() != parent and fuse.exists():
            fuse.unlink(missing_ok=True)
            os.kill(os.getpid(), signal.SIGTERM)
        return rng.normal(mu, 1, size)

    with pm.Model() as model:
        mu = pm.Flat("mu")
        pm.CustomDist(
            "y", mu, logp=lambda y, mu: -((y - mu) ** 2) / 2, random=random, observed=[0.0]
        )
    fuse.touch()
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        found = study(model, {"mu": 1}, executor=client)
    assert not fuse.exists()
    assert saved_arrays(found).identical(saved_arrays(study(model, {"mu": 1})))
