import pytest
from hypothesis import HealthCheck, settings

import fastsmo
from fastsmo import _planner

# The first example may have to compile, and the same examples run every time.
settings.register_profile(
    "fastsmo",
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("fastsmo")


@pytest.fixture
def eager_gpu(monkeypatch):
    """Even the smallest jobs go to the GPU."""
    monkeypatch.setattr(_planner, "DEVICE_CALL_SECONDS", 0.0)
    monkeypatch.setattr(_planner, "COPY_SECONDS", 0.0)


def pytest_collection_modifyitems(config, items):
    for item in items if config.getoption("--cuda") else ():
        item.fixturenames.append("eager_gpu")


def pytest_sessionstart(session):
    for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM") * session.config.getoption(
        "--cuda"
    ):
        getattr(fastsmo, name).__init__.__kwdefaults__["device"] = "cuda"
