"""The code in the docs, the docstrings and the notebooks runs as it is written."""

import doctest
import inspect
import re
from pathlib import Path

import matplotlib
import nbformat
import pytest
from fastapi.testclient import TestClient
from nbclient import NotebookClient
from sklearn.datasets import load_iris

import fastsmo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = {
    name: getattr(module, name)
    for module in (fastsmo, fastsmo.io, fastsmo.kernels, fastsmo.model_selection, fastsmo.plots)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}
matplotlib.use("Agg")


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run_page(page):
    names = {}
    for block in blocks(page):
        exec(block, names)
    return names


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page) and page.stem != "serving"],
    ids=lambda page: page.name,
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    assert "model" in run_page(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_serving_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = load_iris(return_X_y=True)
    fastsmo.save(fastsmo.SVC().fit(X, y), "model.fastsmo")
    client = TestClient(run_page(ROOT / "docs" / "serving.md")["app"])
    assert client.post("/predict", json={"rows": X[[0, 149]].tolist()}).json() == {
        "predictions": [0, 2]
    }
    for rows in "[[1, 2]]", "[[1, 2, 3, 4], [1]]", '[[1, 2, 3, "a"]]', "[[1, 2, 3, NaN]]", "[]":
        body = {"content": f'{{"rows": {rows}}}', "headers": {"content-type": "application/json"}}
        assert client.post("/predict", **body).status_code == 422


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_is_documented(name):
    item, text = PUBLIC[name], inspect.getdoc(PUBLIC[name])
    assert re.search(rf"`(\w+\.)*{name}\b", (ROOT / "docs" / "api.md").read_text("utf-8"))
    for parameter in inspect.signature(item).parameters:
        assert re.search(rf"^(\w+, )*{parameter}\b", text, re.MULTILINE), parameter
    examples = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    assert doctest.DocTestRunner().run(examples).failed == 0


@pytest.mark.parametrize(
    "path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem
)
def test_notebooks(path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))  # the same code, and compile cache, as other tests
    notebook = nbformat.read(path, 4)
    assert any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=300, kernel_name="python3").execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
