"""Every finished training run, on disk at once, so that an interrupted measurement can go on."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from postacc_jax.errors import InputError
from postacc_jax.files import writing
from postacc_jax.measure.scoring import Score

Key = tuple[int, int, int]  # tag set, fold, training sentences


class Journal:
    """A hash of the settings, which may hold a secret, then a line of JSON for each run.

    Without a path nothing is kept.
    """

    def __init__(self, path: Path | None, settings: list[object], force: bool) -> None:
        self.path, self.resumed = path, 0
        self._runs: dict[Key, list[Score]] = {}
        self._header = hashlib.sha256(json.dumps(settings).encode()).hexdigest().encode() + b"\n"
        self._length = 0  # of the whole lines; a kill may have cut the last one short
        if path is None:
            return
        data = path.read_bytes() if path.exists() else b""
        if data.startswith(self._header):
            self._length = data.rindex(b"\n") + 1
            for number, line in enumerate(data[: self._length].splitlines()[1:], 2):
                try:
                    key, scores = json.loads(line)
                    self._runs[tuple(key)] = [Score(*score) for score in scores]
                except (ValueError, TypeError):
                    raise InputError(f"{path}, line {number}: damaged; delete that line to resume") from None
        elif not (force or self._header.startswith(data)):
            raise InputError(
                f"{path} holds unfinished work with another corpus, tagger or split; "
                "repeat that command to finish it, or discard it with --force"
            )

    def get(self, key: Key, run: Callable[[], list[Score]]) -> list[Score]:
        """The recorded scores, or else those of a new run."""
        if key in self._runs:
            self.resumed += 1
            return self._runs[key]
        scores = run()
        if self.path is not None:
            with writing(self.path), self.path.open("ab") as file:
                file.truncate(self._length)
                line = json.dumps([key, scores]).encode() + b"\n"
                self._length += file.write(line if self._length else self._header + line)
                file.flush()
                os.fsync(file.fileno())
        return scores

    def discard(self) -> None:
        if self.path is not None:
            self.path.unlink(missing_ok=True)
