"""Fits in threads, and results that cross between processes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ppmle
from ppmle import models
from tests.scripts import run_script

SAMPLE = [1.2, 0.7, 3.1, 2.2, 1.9, 4.0]


@pytest.mark.slow
def test_fits_in_threads_leave_the_process_as_it_was(tmp_path):
    run_script(
        """
        import warnings
        from threadpoolctl import threadpool_info, threadpool_limits
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, pytensor, ppmle

        rng = np.random.default_rng(0)
        samples = [ppmle.models.gamma(rng.gamma(3, size=40)) for _ in range(13)]
        ppmle.fit(samples.pop())
        threadpool_limits(2)
        before = pytensor.config.mode, pytensor.config.cxx
        threads = threadpool_info()
        warnings.simplefilter("always")
        with ThreadPoolExecutor(4) as pool:
            fits = list(pool.map(ppmle.fit, samples))
            list(pool.map(lambda fit: fit.bootstrap(replicates=50), fits))
        assert all(fit.status == "ok" for fit in fits)
        assert (pytensor.config.mode, pytensor.config.cxx) == before, "PyTensor's flags changed"
        assert threadpool_info() == threads
        with warnings.catch_warnings(record=True) as caught:
            ppmle.fit(ppmle.models.normal([2.0, 2.0, 2.0]))  # constant data have no maximum
        assert any(w.category is ppmle.PpmleWarning for w in caught), "no warning"
    """,
        tmp_path,
    )


def test_fit_can_be_pickled():
    fit = pickle.loads(pickle.dumps(ppmle.fit(models.normal(SAMPLE))))
    # Closed forms for a normal sample.
    mu, sigma = np.mean(SAMPLE), np.std(SAMPLE)
    assert_allclose([fit.estimates["mu"], fit.estimates["sigma"]], [mu, sigma], rtol=1e-6)
    assert_allclose(fit.se()["mu"], sigma / np.sqrt(6), rtol=1e-5)
    assert fit.status == "ok"


@pytest.mark.slow
def test_every_result_can_be_pickled():
    model = models.gamma(SAMPLE)
    fit = ppmle.fit(model)
    results = [
        fit,
        fit.profile("alpha"),
        fit.bootstrap("parametric", replicates=30),
        ppmle.simulate(model, fit, replicates=30),
        ppmle.lr_test(ppmle.fit(model, fixed={"alpha": 2.0}), fit),
        ppmle.compare(model, engines=["scipy"]),
    ]
    for result in results:
        assert str(pickle.loads(pickle.dumps(result))) == str(result)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).confint(), fit.confint())
