"""The one exception for input or a call that cannot be used, and the one reading of a path."""

import os
from pathlib import Path


class InputError(ValueError):
    """Its message is one line that names the cause and the place. The command line prints it and exits 2."""


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded where that is possible; `Path.expanduser` raises for an unknown user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
