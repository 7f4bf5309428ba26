"""Settings of the process that a command has to itself. The library changes none of these."""

import atexit
import ctypes
import gc
import os
import platform

import platformdirs

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # glibc's malloc.h


def set_up() -> None:
    """Call it before JAX is imported. The user's own environment variables win."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # a GPU may be shared
    _keep_compiled_kernels()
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


def _reuse_memory() -> None:
    """glibc hands a chunk's arrays back to the system and faults them in anew: a tenth of a large sweep."""
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ):
        for option, megabytes in ((_M_MMAP_THRESHOLD, 32), (_M_TRIM_THRESHOLD, 256), (_M_TOP_PAD, 64)):
            ctypes.CDLL(None).mallopt(option, megabytes << 20)
