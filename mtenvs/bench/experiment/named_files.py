"""Finds the files that an experiment names. A compiled library such as PyArrow opens them unseen by Python."""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from mtenvs.bench.experiment.user_code import Source

_FILE_NAME = re.compile(r".*\w\.\w+")
# A script's entry point does not run in a worker, and the files that it names are mostly its outputs.
_ENTRY_POINT = re.compile(r"if __name__ ==|def main\(")


def named_files(texts: Iterable[str], sources: Iterable[Source], folder: str) -> set[str]:
    """The files that these texts, or strings in these modules, lead to.

    A name is looked for in the working folder, the experiment's, each module's, and each folder that is named too.
    """
    texts, bases = set(texts), {os.curdir, folder}
    for source in sources:
        texts.update(_strings(source))
        bases.add(os.path.dirname(source.path))
    # In f"{folder}/weights.h5" the name comes with a separator.
    if not (names := {name for text in filter(_FILE_NAME.fullmatch, texts) for name in (text, text.lstrip("/"))}):
        return set()
    folders = bases.union(filter(os.path.isdir, _joined(bases, texts)))
    return set(map(os.path.abspath, filter(os.path.isfile, _joined(folders, names))))


def _joined(folders: set[str], names: Iterable[str]) -> Iterator[str]:
    return (os.path.join(folder, os.path.expanduser(name)) for name in names if "\0" not in name for folder in folders)


@cache
def _strings(source: Source) -> set[str]:
    found: set[object] = set()
    with suppress(SyntaxError, ValueError):  # Such a module fails in its own runs, with its traceback.
        for statement in ast.parse(source.text).body:
            if not _ENTRY_POINT.match(ast.unparse(statement)):
                found.update(node.value for node in ast.walk(statement) if isinstance(node, ast.Constant))
    return {text for text in found if isinstance(text, str)}
