"""Compares stores without the package's reader."""

import hashlib

import h5py


def contents(path) -> dict[str, str]:
    """A digest of each variable's values."""
    digests = {}

    def visit(name, item):
        if isinstance(item, h5py.Dataset) and not item.is_scale and not name.startswith("progress"):
            values = item[:]
            if values.dtype.kind == "f":
                values[values != values] = float("nan")  # NaN has many bit patterns
            data = repr(values.tolist()).encode() if values.dtype == object else values.tobytes()
            digests[name] = hashlib.sha256(data).hexdigest()

    with h5py.File(path, "r") as file:
        file.visititems(visit)
    return digests
