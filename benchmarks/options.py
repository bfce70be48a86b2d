"""The options `--benchmark` and `--benchmark-data`.

This file is also installed as a pytest plugin. Unless it knows the option beforehand, pytest takes
the folder after `--benchmark-data` for a place to look for tests, and never reads conftest.py.
"""

from pathlib import Path


def pytest_addoption(parser):
    if Path("fastsmo/py.typed").exists() and Path("benchmarks/options.py").exists():
        add_options(parser)  # and nowhere else, as other projects may have options of these names


def add_options(parser):
    group = parser.getgroup("fastsmo")
    if not group.options:
        group.addoption("--benchmark", action="store_true", help="run benchmarks/, and not tests/")
        group.addoption("--benchmark-data", metavar="DIR", type=Path, help="also time real data")
