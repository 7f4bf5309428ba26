import pytest

import postacc_jax as pa


@pytest.fixture
def read(tmp_path):
    def read(content, name="curves.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return pa.read_curves(tmp_path / name, **options)

    return read
