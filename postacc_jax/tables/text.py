"""The text of a file, for tables and corpora alike."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from postacc_jax.errors import InputError

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# Tried in turn, after a byte order mark. Any bytes are Latin-1, so the library never goes on to guess.
_ENCODINGS = ["utf-8", "windows-1252", "iso-8859-1"]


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


def check_encoding(encoding: object) -> None:
    if not isinstance(encoding, str | None):
        raise InputError(f"the encoding is a name such as cp1251, not {encoding!r:.40}")


class Decoded(NamedTuple):
    text: str
    encoding: str


def read_text(path: Path, encoding: str | None = None) -> str:
    return decode_file(path, encoding).text


def decode_file(path: Path, encoding: str | None) -> Decoded:
    """A file's text, unpacked if its name says so, with plain line ends and no byte order marks."""
    from bs4.dammit import UnicodeDammit

    def refusal(line: int | None) -> InputError:
        cause = (
            f"{encoding} text; name its --encoding" if encoding else "text in UTF-8, UTF-16 or Windows-1252"
        )
        return InputError(f"{path}, line {line}: not {cause}" if line else f"{path} is not {cause}")

    check_encoding(encoding)
    with opening(path):
        data = _unpacked(path)
        try:
            if encoding or not data:
                text, used = data.decode(encoding or "utf-8"), encoding or "utf-8"
            else:
                found = UnicodeDammit(data, user_encodings=_ENCODINGS)
                text, used = found.unicode_markup or "", str(found.original_encoding)
        except LookupError:
            raise InputError(f"unknown encoding {encoding!r}") from None
        except UnicodeDecodeError as error:
            raise refusal(data.count(b"\n", 0, error.start) + 1) from None
    if text and not encoding and used == _ENCODINGS[-1]:
        raise refusal(None)
    if "\0" in text:
        raise refusal(text.count("\n", 0, text.index("\0")) + 1)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return Decoded(text.replace("\ufeff", ""), used)  # files that were joined have one inside
