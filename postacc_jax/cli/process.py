"""Settings of the process that a command has to itself. The library changes none of these."""

import atexit
import ctypes
import gc
import glob
import os
import platform
import re
import warnings
from pathlib import Path
from typing import Any

import platformdirs

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # glibc's malloc.h
_UNREADABLE_ENTRY = "Error reading persistent compilation cache entry for '(.*?)': "


def set_up() -> None:
    """Call it before JAX is imported. The user's own environment variables win."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # a GPU may be shared
    _keep_compiled_kernels()
    _replace_damaged_kernels()
    _reuse_memory()
    # Imports leave half a million objects, which the collector would scan again and again, and at the exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


def _keep_compiled_kernels() -> None:
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    folder = platformdirs.user_cache_path("postacc_jax")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return
    # Whoever can write to the cache can run code in this process.
    if not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))


def _replace_damaged_kernels() -> None:
    """JAX writes its cache's entries in place, so a kill can leave half of one, and it never overwrites any.

    It warns of such an entry just before it compiles the function anew. Once the file is gone, it saves the
    result. The warning names only the function, so that function's other entries go too.
    """
    show = warnings.showwarning

    def delete_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        unreadable = re.match(_UNREADABLE_ENTRY, str(message))
        if not (unreadable and _delete_entries(unreadable[1])):
            show(message, *details, **more)

    warnings.filterwarnings("always", _UNREADABLE_ENTRY)
    warnings.showwarning = delete_or_show


def _delete_entries(function: str) -> bool:
    """Whether the cache is now without this function. JAX names an entry FUNCTION-HASH-cache."""
    folder = Path(os.environ.get("JAX_COMPILATION_CACHE_DIR") or os.devnull)
    try:
        for entry in folder.glob(f"{glob.escape(function)}-*-cache"):
            entry.unlink(missing_ok=True)
    except OSError:
        return False
    return folder.is_dir()


def _reuse_memory() -> None:
    """glibc hands a chunk's arrays back to the system and faults them in anew: a tenth of a large sweep."""
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ):
        for option, megabytes in ((_M_MMAP_THRESHOLD, 32), (_M_TRIM_THRESHOLD, 256), (_M_TOP_PAD, 64)):
            ctypes.CDLL(None).mallopt(option, megabytes << 20)
