"""The notebooks run, draw, warn of nothing and leave no file behind."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path, tmp_path, tmp_path_factory, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # the user's own kernels and settings stay out of it
        monkeypatch.setenv(name, str(tmp_path_factory.mktemp("jupyter")))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 3
    assert not [output for output in outputs if output.get("name") == "stderr" and "Warning" in output.text]
    assert not list(tmp_path.iterdir())
