"""Every finished training run, on disk at once, so that an interrupted measurement can go on."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from postacc_jax.errors import InputError
from postacc_jax.files import writing
from postacc_jax.measure.fingerprint import fingerprint
from postacc_jax.measure.learners import is_built_in
from postacc_jax.measure.scoring import Score

Key = tuple[int, int, int]  # tag set, fold, training sentences
_AFRESH = "start afresh with --force (force=True)"


class Journal:
    """A hash of the settings, which may hold a secret, then lines of JSON: a list for a run, an object for facts.

    A later fact replaces an earlier one. `states` are hashes of the user's tagger in memory, `files` names
    its files by their hashes, and `replaces` is the hash of an old output that `force` gave leave to replace.
    Without a path nothing is kept.
    """

    def __init__(
        self, path: Path | None = None, settings: list[object] | None = None, tagger: Any = None
    ) -> None:
        self.path, self.resumed = path, 0
        self.facts: dict[str, Any] = {}
        self._runs: dict[Key, list[Score]] = {}
        self._header = hashlib.sha256(json.dumps(settings).encode()).hexdigest().encode() + b"\n"
        self._length = 0  # of the whole lines; a kill may have cut the last one short
        self._tagger, self._has_run = tagger, False
        self._version = None if path is None or is_built_in(tagger) else fingerprint(tagger)

    def load(self, same_tagger: bool) -> None:
        """Takes up the work on disk, if any. `same_tagger` is the user's word that no change to it matters."""
        assert self.path is not None
        with writing(self.path):
            data = self.path.read_bytes() if self.path.exists() else b""
        if self._header.startswith(data):
            return
        if not data.startswith(self._header):
            raise InputError(
                f"{self.path} holds unfinished work with another corpus, tagger or split; "
                f"repeat that command to finish it, or {_AFRESH}"
            )
        self._length = data.rindex(b"\n") + 1
        for number, line in enumerate(data[: self._length].splitlines()[1:], 2):
            try:
                entry = json.loads(line)
                if isinstance(entry, dict):
                    self.facts |= entry
                else:
                    key, scores = entry
                    self._runs[tuple(key)] = [Score(*score) for score in scores]
            except (ValueError, TypeError):
                raise InputError(f"{self.path}, line {number}: damaged; delete that line to resume") from None
        if self._runs and not same_tagger and (change := self._change()):
            raise InputError(
                f"{self.path} holds unfinished work, but {change}; {_AFRESH}, "
                "or go on with --resume (resume=True) if the tagger still gives the same results"
            )

    def _change(self) -> str | None:
        """Why the recorded runs may be another tagger's."""
        if self._version is None:
            return None
        if not {"states", "files"} <= self.facts.keys():
            return "it does not say which version of the tagger did it"
        present = {file.digest for file in self._version.files}
        if changed := sorted(name for digest, name in self.facts["files"].items() if digest not in present):
            return f"the tagger's {changed[0]} has changed since"
        if self._version.state not in self.facts["states"]:
            return "the tagger's code or parameters have changed since"
        return None

    def _append(self, *entries: object) -> None:
        if self.path is None:
            return
        lines = b"".join(json.dumps(entry).encode() + b"\n" for entry in entries)
        with writing(self.path), self.path.open("ab") as file:
            file.truncate(self._length)
            written = file.write(lines if self._length else self._header + lines)
            file.flush()
            os.fsync(file.fileno())
        self._length += written

    def _note_version(self) -> None:
        """Called after the first run, which shows the files that the tagger writes itself."""
        if self._version is None:
            return
        states = self.facts["states"] if self._change() is None else []
        self.facts["states"] = [*states, self._version.state]
        self.facts["files"] = {f.digest: f.path.name for f in self._version.files if not f.is_output}

    def get(self, key: Key, run: Callable[[], list[Score]]) -> list[Score]:
        """The recorded scores, or else those of a new run."""
        if key in self._runs:
            self.resumed += 1
            return self._runs[key]
        scores = run()
        if self._has_run:
            self._append([key, scores])
        else:
            self._note_version()
            self._append(self.facts, [key, scores])
            self._has_run = True
        return scores

    def note_interruption(self) -> None:
        """A tagger that fills a cache or counts its calls is still the same one when this process tries again."""
        if self._version is not None and self._length and self._change() is None:
            with contextlib.suppress(InputError):
                self._append({"states": [*self.facts["states"], fingerprint(self._tagger).state]})

    def discard(self) -> None:
        if self.path is not None:
            self.path.unlink(missing_ok=True)
