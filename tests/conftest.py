import os

# Tests run one process to a core, so threaded linear algebra would only contend.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest
from hypothesis import HealthCheck, Phase, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=6,
    phases=[Phase.explicit, Phase.generate],  # shrinking would refit for minutes
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skips((yield))


def _fail_skips(report):
    """With PPMLE_REQUIRE_ALL set, a test skipped for a missing dependency fails."""
    if report.skipped and os.environ.get("PPMLE_REQUIRE_ALL"):
        report.outcome = "failed"
        report.longrepr = f"skipped, but PPMLE_REQUIRE_ALL is set: {report.longrepr}"
    return report
