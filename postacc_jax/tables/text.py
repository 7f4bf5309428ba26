"""The text of a file, for tables and corpora alike."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from postacc_jax.errors import InputError

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@contextmanager
def opening(path: Path | str, *failures: type[Exception]) -> Iterator[None]:
    """Turns the failure of a library that reads `path` into a message."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, RecursionError, pa.ArrowException, *failures) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)
        raise InputError(f"cannot read {path}: {' '.join(cause.split())[:200]}") from None


def _unpacked(path: Path) -> bytes:
    data = path.read_bytes()
    if not (compression := _COMPRESSIONS.get(path.suffix.lower())):
        return data
    limit, blocks = (1 << 26) + 200 * len(data), []  # real tables and corpora grow some 5 times
    with pa.input_stream(pa.py_buffer(data), compression) as stream:
        while block := stream.read(1 << 20):
            blocks.append(block)
            if len(blocks) << 20 > limit:
                raise InputError(f"{path} grows over 200 times when unpacked; if it should, unpack it first")
    return b"".join(blocks)


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text, unpacked if its name says so, with plain line ends and no byte order marks."""
    from charset_normalizer import from_bytes

    def refusal(line: int | None) -> InputError:
        cause = (
            f"{encoding} text; name its --encoding" if encoding else "text in UTF-8, UTF-16 or Windows-1252"
        )
        return InputError(f"{path}, line {line}: not {cause}" if line else f"{path} is not {cause}")

    with opening(path):
        data = _unpacked(path)
        try:
            found = (
                data.decode(encoding)
                if encoding
                else from_bytes(data, cp_isolation=_ENCODINGS, threshold=99).best()
            )
        except LookupError:
            raise InputError(f"unknown encoding {encoding!r}") from None
        except UnicodeDecodeError as error:
            raise refusal(data.count(b"\n", 0, error.start) + 1) from None
    if found is None:
        raise refusal(None)
    text = str(found)
    if "\0" in text:
        raise refusal(text.count("\n", 0, text.index("\0")) + 1)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\ufeff", "")  # files that were joined have one inside
