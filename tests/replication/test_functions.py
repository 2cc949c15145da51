"""A user's estimator gives one study wherever it runs, and a checkpoint knows it again."""

import itertools
import pickle
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ppmle import InputError, models, simulate
from tests.fits import saved_arrays

MODEL = models.exponential([1.0, 2.0, 4.0])


def study(function, **options):
    options = {"estimators": {"ml": "ml", "mine": function}, "replicates": 100, **options}
    return simulate(MODEL, {"lam": 1}, profiled=0, **options)


def capped(data, cap=1e6):
    return {"lam": min(1 / data["x"].mean(), cap)}


def closure(settings):
    return lambda data: capped(data, settings["cap"])


class Capped:
    def __init__(self, cap):
        self.cap = cap

    def __call__(self, data):
        return capped(data, self.cap)


class Sending(Executor):
    """Runs a copy of each task, as another process would."""

    def submit(self, task, *span):
        future = Future()
        future.set_result(pickle.loads(pickle.dumps(task))(*span))
        return future


@pytest.mark.slow
def test_random_numbers_belong_to_the_replicate():
    def resampled(data, rng):
        return {"lam": 1 / data["x"].mean() + rng.normal()}

    usual = study(resampled)
    noise = usual.estimates["lam"].diff("estimator").values.ravel()
    assert len(set(noise.round(7))) == 100
    assert saved_arrays(study(resampled, executor=Sending())).identical(saved_arrays(usual))
    fewer = study(resampled, replicates=40, memory=2**16)
    assert_array_equal(fewer.estimates["lam"][1], usual.estimates["lam"][1, :, :40])


def test_a_function_runs_in_the_callers_thread_or_else_under_a_lock():
    threads = set()
    busy = threading.Lock()

    def unsafe(data):
        assert busy.acquire(blocking=False)
        threads.add(threading.current_thread())
        threading.Event().wait(1e-4)  # which lets another thread run
        busy.release()
        return capped(data)

    study(unsafe)
    assert threads == {threading.current_thread()}
    with ThreadPoolExecutor(3) as pool:
        assert study(unsafe, executor=pool).errors.empty
        assert len(threads) > 1
    with ProcessPoolExecutor(1) as pool, pytest.raises(InputError, match="cannot be sent"):
        study(unsafe, executor=pool)


@pytest.mark.slow
def test_an_interrupted_study_resumes_whatever_its_function_counts(tmp_path):
    calls = []
    numbers = itertools.count()

    def interrupted(data):
        calls.append(1)
        if next(numbers) == 80:
            raise KeyboardInterrupt
        if data["x"].max() > 5:
            raise ValueError("too large")
        return capped(data)

    with pytest.raises(KeyboardInterrupt):
        study(interrupted, checkpoint=tmp_path)
    calls.clear()
    resumed = study(interrupted, checkpoint=tmp_path)
    assert len(calls) < 50
    assert not resumed.errors.empty
    assert saved_arrays(resumed).identical(saved_arrays(study(interrupted)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "make", [lambda cap: closure({"cap": cap}), lambda cap: partial(capped, cap=cap), Capped]
)
def test_a_change_that_few_data_sets_would_show_is_refused(make, tmp_path):
    study(make(50), checkpoint=tmp_path, replicates=3)
    study(make(50), checkpoint=tmp_path, replicates=4)
    with pytest.raises(InputError, match="differs in its function 'mine'"):
        study(make(60), checkpoint=tmp_path)


@pytest.mark.slow
def test_a_checkpoint_refuses_other_estimators(tmp_path):
    factor = tmp_path / "factor"
    factor.write_text("1")

    def from_file(data):
        return {"lam": float(factor.read_text()) / data["x"].mean()}

    folder = tmp_path / "run"
    with pytest.raises(InputError, match="'rate'"):
        study(lambda data: {"rate": 1}, checkpoint=folder)
    study(from_file, checkpoint=folder, replicates=3)
    for estimators in (None, ["ml"], {"ml": "map", "mine": from_file}):
        with pytest.raises(InputError, match="differs in its estimators"):
            study(None, estimators=estimators, checkpoint=folder)
    factor.write_text("2")
    for function in (from_file, capped):
        with pytest.raises(InputError, match="function 'mine'"):
            study(function, checkpoint=folder)


@pytest.mark.slow
def test_a_function_with_random_numbers_of_its_own_resumes(tmp_path):
    def noisy(data):
        return {"lam": np.random.default_rng().uniform()}

    first = study(noisy, checkpoint=tmp_path, replicates=5).estimates["lam"]
    assert_array_equal(study(noisy, checkpoint=tmp_path).estimates["lam"][..., :5], first)
    with pytest.raises(InputError, match="function 'mine'"):
        study(lambda data: {"lam": np.random.default_rng().normal()}, checkpoint=tmp_path)
