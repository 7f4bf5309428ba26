import os
from pathlib import Path

import hypothesis
import jax
import pandas as pd
import pytest

import postacc_jax as pa

hypothesis.settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """One cache for the test processes and the commands that they start, so each kernel compiles once."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if base.name.startswith("popen-") else base) / "cache"
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(folder))
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data beside the checkout. Tests that need it are skipped without it."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the outside data is absent")
    return folder


@pytest.fixture(scope="session")
def taggers():
    return pa.example_curves()


@pytest.fixture(scope="session")
def table_1():
    """The figures of Table 1 in Vilares Ferro, Darriba Bilbao and Ribadas Pena (2016)."""
    return pd.read_csv(Path(__file__).with_name("table1.csv"))
