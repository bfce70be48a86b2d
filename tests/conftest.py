from hypothesis import HealthCheck, settings

# The first example may have to compile, and the same examples run every time.
settings.register_profile(
    "fastsmo",
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("fastsmo")
