"""Keeps compiled kernels on the disk, for the commands and for any program that asks."""

import functools
import glob
import os
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import platformdirs

from postacc_jax.errors import InputError

_UNREADABLE_ENTRY = "Error reading persistent compilation cache entry for '(.*?)': "
_FOLDER, _LEAST_SECONDS = "JAX_COMPILATION_CACHE_DIR", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"


def cache_compilations(folder: str | os.PathLike[str] | None = None) -> str | None:
    """Keeps what JAX compiles in this process and its children, as the commands do, so that a second run starts sooner.

    An entry that a kill or a full disk has damaged is compiled again and replaced. Gives the cache's folder, or None
    if the default one cannot be made, or others can write to it.

    Args:
        folder: by default the one that JAX was given already, or else the commands' own in the user's cache folder.
            Whoever can write to it can run code in this process.
    """
    jax = sys.modules.get("jax")
    chosen = (jax and jax.config.jax_compilation_cache_dir) or os.environ.get(_FOLDER)
    if folder is not None:
        chosen = _private_folder(folder)
    elif chosen is None:
        chosen = _default_folder()
    if not chosen:
        return None
    os.environ[_FOLDER] = chosen
    os.environ.setdefault(_LEAST_SECONDS, "0")
    if (
        jax
    ):  # it reads the environment on import, and decides at its first compilation whether there is a cache
        from jax.experimental.compilation_cache import compilation_cache

        jax.config.update(_FOLDER.lower(), chosen)
        jax.config.update(_LEAST_SECONDS.lower(), float(os.environ[_LEAST_SECONDS]))
        compilation_cache.reset_cache()
    _replace_damaged_entries()
    return chosen


def _private_folder(folder: str | os.PathLike[str]) -> str:
    try:
        path = Path(folder).expanduser().absolute()
        path.mkdir(0o700, parents=True, exist_ok=True)
        status = path.stat()
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot keep compiled kernels in {folder}: {error}") from None
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise InputError(f"others can write to {path}, and so could run code here: choose a private folder")
    return str(path)


def _default_folder() -> str | None:
    try:
        return _private_folder(platformdirs.user_cache_path("postacc_jax"))
    except InputError:
        return None


def _replace_damaged_entries() -> None:
    """JAX writes its cache's entries in place, so a kill can leave half of one, and it never overwrites any.

    It warns of such an entry just before it compiles the function anew. Once the file is gone, it saves the
    result. The warning names only the function, so that function's other entries go too.
    """
    warnings.filterwarnings("always", _UNREADABLE_ENTRY)
    if getattr(warnings.showwarning, "func", None) is not _delete_or_show:
        warnings.showwarning = functools.partial(_delete_or_show, warnings.showwarning)


def _delete_or_show(show: Any, message: Warning | str, *details: Any, **more: Any) -> None:
    unreadable = re.match(_UNREADABLE_ENTRY, str(message))
    if not (unreadable and _delete_entries(unreadable[1])):
        show(message, *details, **more)


def _delete_entries(function: str) -> bool:
    """Whether the cache is now without this function. JAX names an entry FUNCTION-HASH-cache."""
    folder = Path(os.environ.get(_FOLDER) or os.devnull)
    try:
        for entry in folder.glob(f"{glob.escape(function)}-*-cache"):
            entry.unlink(missing_ok=True)
    except OSError:
        return False
    return folder.is_dir()
