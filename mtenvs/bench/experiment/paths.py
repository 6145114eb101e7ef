"""Keeps the paths of the user's machine out of keys and results, since projects move and results are shared."""

import hashlib
import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePath
from typing import Any

_START = r"(?<![\w.~…])"
_PART = r"""[/\\]+[^/\\\s'"`,;:()\[\]<>]+"""

Roots = tuple[tuple[str, str], ...]  # Each folder of the project with a name for it, the deepest first.


class Paths:
    """The paths around an experiment, whose modules and data are in `folder` and which has these settings."""

    def __init__(self, folder: str | os.PathLike[str] = os.curdir, settings: object = ()) -> None:
        script = os.path.dirname(getattr(sys.modules["__main__"], "__file__", None) or "")
        places = {"working folder": os.curdir, "folder": folder, "script": script or folder}
        forms = os.path.abspath, os.path.realpath
        roots = {form(place): name for name, place in places.items() for form in forms}
        self.roots: Roots = tuple(sorted(roots.items(), key=lambda root: -len(root[0])))
        self._folder, self._digest, self.hide_in_json = folder, cache(_digest), cache(self._hide_in_json)

        known = {*roots, *map(os.path.abspath, sys.path)}
        known = {root for root in known if root != os.path.dirname(root)}
        longest_first = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
        self._known = re.compile(rf"{_START}(?:{longest_first})(?:([/\\])|(?![\w.-]))")
        self._home = os.path.expanduser("~")  # It may hold spaces.
        home = re.escape(self._home) if len(self._home) > 1 else _PART
        self._other = re.compile(rf"{_START}({home}(?![\w.-])|(?:[A-Za-z]:)?{_PART}{_PART})(?:{_PART})*")
        self._told_apart: dict[str, str] = {}
        self._told_apart = dict(self._namesakes(settings))

    def hide(self, text: str) -> str:
        """The text with its paths cut: one in the project or a library starts there, and any other is its last part."""
        if "/" not in text and os.sep not in text:
            return text
        for path, shown in self._told_apart.items():
            text = text.replace(path, shown)
        text = self._known.sub(lambda found: "" if found[1] else ".", text)
        return self._other.sub(self._last_part, text)

    def hide_in(self, value: Any) -> Any:
        """The same for each text and path in a nest of dicts, lists and tables of an experiment."""
        if isinstance(value, str | PurePath):
            return self.hide(str(value))
        if type(value) in (list, tuple):
            return type(value)(map(self.hide_in, value))
        if isinstance(value, dict):
            return {self.hide_in(key): self.hide_in(own) for key, own in value.items()}
        return value.model_copy(update=self.hide_in(dict(value))) if _is_table(value) else value

    def named_files(self, settings: object) -> list[str]:
        """A digest of each file that these settings name, from the working folder or from the experiment's."""
        names = map(os.path.expanduser, _texts(settings))
        paths = (os.path.abspath(os.path.join(base, name)) for name in names for base in (os.curdir, self._folder))
        return list(dict.fromkeys(map(self._digest, filter(os.path.isfile, paths))))

    def _hide_in_json(self, text: str) -> str:
        return json.dumps(self.hide_in(json.loads(text)))

    def _last_part(self, found: re.Match[str]) -> str:
        """Text such as /menu/soup stays as it is, unless this machine has a folder of that name."""
        if found[0] == self._home:
            return "~"
        return f"…/{os.path.basename(found[0])}" if os.path.exists(found[1]) else found[0]

    def _namesakes(self, settings: object) -> Iterator[tuple[str, str]]:
        """Paths that would read alike, such as the checkpoints of a sweep, keep the folders in which they differ."""
        groups = defaultdict(set)
        for path in filter(os.path.isabs, _texts(settings)):
            groups[self.hide(path)].add(path)
        for paths in (paths for paths in groups.values() if len(paths) > 1):
            shared = os.path.commonpath(list(paths))
            yield from ((path, f"…/{os.path.relpath(path, shared)}") for path in paths)


def within(roots: Roots, path: str) -> tuple[str, str] | None:
    """The root that holds an absolute path, by its name, and the rest of the path. Moving the project keeps both."""
    for root, name in roots:
        if path.startswith(root) and path[len(root) : len(root) + 1] in ("", os.sep):
            return name, path[len(root) :]
    return None


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | PurePath):
        yield str(value)
    elif isinstance(value, dict | list | tuple) or _is_table(value):
        for own in value if isinstance(value, list | tuple) else dict(value).values():
            yield from _texts(own)


def _is_table(value: object) -> bool:
    """Asking by module spares the workers the import of pydantic."""
    return type(value).__module__ == "mtenvs.bench.experiment.spec"


def _digest(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
