"""What tells one version of a user's tagger from another, and is alike in every process."""

import contextlib
import hashlib
import secrets
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from postacc_jax.measure.sources import SourceFile, is_installed, source_files
from postacc_jax.taggers import ShellTagger

_PLAIN = (type(None), bool, int, float, complex, str)
_BOOKKEEPING = ("__slotnames__", "__firstlineno__", "__doc__")  # of a class; copying adds the first


class Fingerprint(NamedTuple):
    state: str  # a hash of the code and values in memory, which is all that a notebook's tagger has
    files: list[SourceFile]


def _names(code: CodeType) -> set[str]:
    """The globals and attributes that this code, or a function inside it, refers to."""
    return set(code.co_names).union(
        *(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    )


class _Hasher:
    """Hashes an object with all that it refers to. It reads the user's code, and only names a library's.

    A pickle would not do: it holds a class by its name, and a set in an order that differs between processes.
    """

    def __init__(self) -> None:
        self.modules: set[Path] = set()
        self.commands: list[str] = []
        self._seen: dict[int, tuple[Any, str]] = {}  # holding an object keeps its id from being reused
        self._is_own: dict[str, bool] = {}

    def digest(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if type(value) is bytes:
            return hashlib.sha256(value).hexdigest()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"
            text = " ".join([type(value).__name__, *map(self.digest, self._parts(value))])
            self._seen[id(value)] = value, hashlib.sha256(text.encode()).hexdigest()
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if type(value) in (set, frozenset, dict):
            return sorted(map(self.digest, value.items() if type(value) is dict else value))
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, ModuleType):
            self._visit(value.__name__)
            return self._label(value.__name__)
        if isinstance(value, type):
            members = {name: v for name, v in vars(value).items() if name not in _BOOKKEEPING}
            code = [value.__bases__, members] if self._visit(value.__module__) else []
            return [*self._label(value.__module__), value.__qualname__, *code]
        if isinstance(value, FunctionType):
            return self._function(value)
        return self._instance(value)

    def _visit(self, module: str) -> bool:
        """Notes a module's file, and says whether it is the user's own code."""
        if module not in self._is_own:
            file = getattr(sys.modules.get(module), "__file__", None)
            self._is_own[module] = (
                not is_installed(Path(file)) if file else module not in sys.builtin_module_names
            )
            # The main program also holds the call, whose other arguments may change.
            if file and module != "__main__":
                self.modules.add(Path(file))
        return self._is_own[module]

    @staticmethod
    def _label(module: str) -> list[Any]:
        package = str(module).partition(".")[0]
        known = getattr(sys.modules.get(package), "__dict__", {})
        return [module, None if package == "postacc_jax" else str(known.get("__version__"))]

    def _function(self, function: FunctionType) -> list[Any]:
        if not self._visit(function.__globals__.get("__name__", "__main__")):
            return [
                *self._label(function.__module__),
                function.__qualname__,
                vars(function).get("__wrapped__"),
            ]
        names = _names(function.__code__)

        def used(namespace: Mapping[str, Any]) -> dict[str, Any]:
            return {name: namespace[name] for name in sorted(names) if name in namespace}

        outside = used(function.__globals__)
        modules = [v for v in outside.values() if isinstance(v, ModuleType) and self._visit(v.__name__)]
        defaults = function.__defaults__, function.__kwdefaults__
        return [function.__code__, defaults, function.__closure__, outside, [used(vars(m)) for m in modules]]

    def _instance(self, value: Any) -> list[Any]:
        if isinstance(value, ShellTagger):
            self.commands += [value.train_command, value.tag_command]
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:  # a lock, a file or a descriptor; the user's class may raise anything
            recipe = None
        if isinstance(recipe, tuple):
            return [type(value), *(list(part) if isinstance(part, Iterator) else part for part in recipe)]
        wrapped = []
        for name in ("cell_contents", "__wrapped__", "fget", "__dict__"):
            with contextlib.suppress(Exception):
                wrapped.append(getattr(value, name))
        return [type(value), recipe, *wrapped]


def fingerprint(tagger: Any) -> Fingerprint:
    hasher = _Hasher()
    try:
        state = hasher.digest(tagger)
    except RecursionError:
        state = secrets.token_hex()  # what cannot be compared counts as changed
    return Fingerprint(state=state, files=source_files(hasher.modules, hasher.commands))
