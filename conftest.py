"""`pytest` runs the tests and times nothing. `pytest --benchmark` runs the benchmarks."""

from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parent / "benchmarks"


def pytest_addoption(parser):
    group = parser.getgroup("fastsmo")
    group.addoption("--benchmark", action="store_true", help="run benchmarks/, and not tests/")
    # Write --benchmark-data=DIR. pytest would take a word of its own for a place to find tests.
    group.addoption("--benchmark-data", metavar="DIR", type=Path, help="also time real data")
    group.addoption("--benchmark-long", action="store_true", help="also run the longest ones")
    group.addoption("--cuda", action="store_true", help='make device="cuda" the default')


def pytest_configure(config):
    if config.getoption("--benchmark") and config.args_source != pytest.Config.ArgsSource.ARGS:
        config.args = [str(BENCHMARKS)]


def pytest_ignore_collect(collection_path, config):
    return True if collection_path == BENCHMARKS and not config.getoption("--benchmark") else None


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("--benchmark-long"):
        pytest.skip("needs --benchmark-long")


@pytest.hookimpl(trylast=True)  # after pytest-benchmark's own table
def pytest_terminal_summary(terminalreporter):
    """Prints the rows that the benchmarks recorded, with the least speed-up first."""
    reports = [r for kind in ("passed", "failed") for r in terminalreporter.stats.get(kind, [])]
    rows = [row for report in reports for row in getattr(report, "user_properties", [])]
    if figures := [value for kind, value in rows if kind == "figure"]:
        terminalreporter.section("limits and targets")
        terminalreporter.write_line("\n".join(figures))
    if races := sorted(value for kind, value in rows if kind == "race"):
        terminalreporter.section("speed-ups over the fastest peer")
        for ratio, name, ours, peer, theirs in races:
            line = f"{name:52} {ours:9.4f} s"
            terminalreporter.write_line(
                f"{line}  {peer:14}{theirs:9.4f} s {ratio:8.2f}x" if peer else line
            )
