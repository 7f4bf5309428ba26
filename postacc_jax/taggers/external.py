"""Taggers from elsewhere: a pair of shell commands, and CRFsuite."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from postacc_jax.errors import InputError
from postacc_jax.tables import read_text
from postacc_jax.taggers.corpus import Sentence

_PLACEHOLDER = re.compile(r"""(["']?)(?<!\$)\{(train|model|input|output)\}\1""")


def quoted(path: str, windows: bool = os.name == "nt") -> str:
    """A path as one word of the system's shell. cmd.exe knows only double quotes, which no path there holds."""
    if not windows:
        return shlex.quote(path)
    return path if re.fullmatch(r"[\w:\\.~-]+", path) else f'"{path}"'


def _write(path: Path, sentences: Iterable[Iterable[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines("".join(f"{line}\n" for line in sentence) + "\n" for sentence in sentences)


@dataclass
class ShellTagger:
    """Two shell commands that exchange UTF-8 files: a word on each line, a blank line after a sentence.

    `train_command` reads word, tab, tag from {train}, and may write to the path {model}.
    `tag_command` reads words from {input}, and writes a line for each, ending with its tag, to
    {output}. Without {input} it reads its standard input; without {output} it prints.
    """

    name: ClassVar[str] = "command"
    train_command: str
    tag_command: str
    _folder: tempfile.TemporaryDirectory | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.train_command, str) and isinstance(self.tag_command, str)):
            raise InputError("each command must be one string, as it is typed in a shell")
        if "{train}" not in self.train_command:
            raise InputError("the training command must name its input as {train}")

    def _path(self, name: str) -> Path:
        if self._folder is None:
            raise InputError("train the tagger before it tags")
        return Path(self._folder.name, name)

    def _run(self, command: str, stdin: Path | str, stdout: Path) -> None:
        line = _PLACEHOLDER.sub(lambda match: quoted(str(self._path(match[2]))), command)
        with Path(stdin).open("rb") as source, stdout.open("wb") as sink:
            done = subprocess.run(line, shell=True, stdin=source, stdout=sink, stderr=subprocess.PIPE)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().splitlines() or ["no message"]
            raise InputError(f"{command!r} ended with status {done.returncode}: {said[-1]}")

    def train(self, sentences: Iterable[Sentence]) -> Self:
        """Learn from lists of (word, tag), in place of any earlier training."""
        self.close()
        self._folder = tempfile.TemporaryDirectory(prefix="postacc-")
        _write(self._path("train"), (map("\t".join, sentence) for sentence in sentences))
        self._run(self.train_command, os.devnull, self._path("log"))
        return self

    def tag_sentences(self, sentences: Iterable[Sequence[str]]) -> list[list[str]]:
        """The tags of many sentences, from one run of the command."""
        sentences = list(sentences)
        source, output = self._path("input"), self._path("output")
        _write(source, sentences)
        output.unlink(missing_ok=True)
        self._run(self.tag_command, source, self._path("log") if "{output}" in self.tag_command else output)
        if not output.exists():
            raise InputError(f"{self.tag_command!r} wrote nothing to {{output}}")
        lines = [line.strip() for line in read_text(output, "utf-8").split("\n") if line.strip()]
        if len(lines) != (words := sum(map(len, sentences))):
            raise InputError(f"{self.tag_command!r} wrote {len(lines):,} lines for {words:,} words")
        tags = (line.rsplit("\t" if "\t" in line else None, 1)[-1].strip() for line in lines)
        return [[next(tags) for _ in sentence] for sentence in sentences]

    def tag(self, words: Sequence[str]) -> list[str]:
        """The tag of each word of one sentence."""
        return self.tag_sentences([words])[0]

    def close(self) -> None:
        """Delete the files."""
        if self._folder is not None:
            self._folder.cleanup()
            self._folder = None


def _features(words: Sequence[str]) -> list[list[str]]:
    lowered = ["", "", *(word.lower() for word in words), "", ""]
    return [
        [
            "bias",
            *(f"word{shift}={lowered[at + 2 + shift]}" for shift in range(-2, 3)),
            *(f"suffix{length}={lowered[at + 2][-length:]}" for length in range(1, 5)),
            *(f"prefix{length}={word[:length]}" for length in range(1, 4)),
            f"shape={word[:1].isupper():d}{word.isupper():d}{any(map(str.isdigit, word)):d}{'-' in word:d}",
        ]
        for at, word in enumerate(words)
    ]


@dataclass
class CrfSuite:
    """A linear-chain model of word, affix, shape and neighbour features. It needs the `crf` extra.

    `algorithm` and `params` are CRFsuite's; the default is 5 epochs of the averaged perceptron.
    """

    name: ClassVar[str] = "crfsuite"
    algorithm: str = "ap"
    params: dict[str, Any] = field(default_factory=lambda: {"max_iterations": 5})
    _tagger: Any = field(default=None, init=False, repr=False, compare=False)
    _model: bytes = field(default=b"", init=False, repr=False, compare=False)  # the tagger does not copy it

    def train(self, sentences: Iterable[Sentence]) -> Self:
        """Learn from lists of (word, tag), in place of any earlier training."""
        try:
            import pycrfsuite
        except ImportError:
            raise InputError("the crfsuite tagger needs the crf extra: pip install python-crfsuite") from None
        trainer = pycrfsuite.Trainer(self.algorithm, self.params, verbose=False)
        for sentence in sentences:
            trainer.append(_features([word for word, _ in sentence]), [tag for _, tag in sentence])
        with tempfile.TemporaryDirectory(prefix="postacc-") as folder:
            path = Path(folder, "model")
            trainer.train(str(path))
            self._model = path.read_bytes()
        self._tagger = pycrfsuite.Tagger()
        self._tagger.open_inmemory(self._model)
        return self

    def tag(self, words: Sequence[str]) -> list[str]:
        """The tag of each word of one sentence."""
        if self._tagger is None:
            raise InputError("train the tagger before it tags")
        return self._tagger.tag(_features(words))
