"""Settings of the process that a command has to itself. The library changes none of these unasked."""

import atexit
import ctypes
import gc
import os
import platform

from postacc_jax.compilation import cache_compilations

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # glibc's malloc.h


def set_up() -> None:
    """Call it before JAX is imported. The user's own environment variables win."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # a GPU may be shared
    cache_compilations()
    _reuse_memory()
    # Imports leave half a million objects, which the collector would scan again and again, and at the exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


def _reuse_memory() -> None:
    """glibc hands a chunk's arrays back to the system and faults them in anew: a tenth of a large sweep."""
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ):
        for option, megabytes in ((_M_MMAP_THRESHOLD, 32), (_M_TRIM_THRESHOLD, 256), (_M_TOP_PAD, 64)):
            ctypes.CDLL(None).mallopt(option, megabytes << 20)
