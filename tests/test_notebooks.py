"""The notebooks run at a small size, and are committed in a state that reads well."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import steersman as sm

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("analyses/*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def figures(notebook):
    return sum("image/png" in output.get("data", {}) for cell in code_cells(notebook) for output in cell.outputs)


@each_notebook
def test_it_runs_and_draws_its_figures(path, tmp_path, monkeypatch):
    monkeypatch.setenv("STEERSMAN_SMALL", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    committed = figures(notebook)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    assert figures(notebook) == committed > 0


@each_notebook
def test_it_is_committed_with_clean_outputs(path):
    cells = code_cells(nbformat.read(path, as_version=4))
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    assert "DATA = None" in cells[0].source
    assert path.stat().st_size < 650_000


@each_notebook
def test_it_uses_public_names_and_its_links_resolve(path):
    text = "\n".join(cell.source for cell in nbformat.read(path, as_version=4).cells)
    assert set(re.findall(r"\bsm\.(\w+)", text)) <= set(sm.__all__)
    assert not re.search(r"(from|import) steersman\.", text)
    assert all((path.parent / link).exists() for link in re.findall(r"\]\((?!\w+:)([^)#\s]+)", text))
