"""The file of a saved agent: a NumPy archive with a JSON header, and never a pickle."""

import io
import json
import os
from typing import Any, NamedTuple

import numpy as np

from mtkernel.files import write_atomically

FORMAT_VERSION = 3


class Archive(NamedTuple):
    """The content of a saved agent."""

    kind: str  # the name of its class
    settings: dict[str, Any]  # the constructor's arguments
    labels: dict[str, tuple[str, ...]]
    told: tuple[str, ...]  # the settings that came from the environment's instance
    state: dict[str, np.ndarray]
    format: int = FORMAT_VERSION


def write_archive(path: str | os.PathLike[str], archive: Archive) -> None:
    """Write atomically, to exactly this path."""
    tables = {name: value for name, value in archive.settings.items() if isinstance(value, np.ndarray)}
    plain = {name: value for name, value in archive.settings.items() if name not in tables}
    header = {"format": FORMAT_VERSION, "class": archive.kind, "settings": plain, "labels": archive.labels}
    header["told"] = archive.told
    arrays: dict[str, Any] = {f"setting/{name}": array for name, array in tables.items()}
    arrays |= {f"state/{name}": array for name, array in archive.state.items()}
    if pickled := [name for name, array in arrays.items() if np.asarray(array).dtype.hasobject]:
        raise TypeError(f"{pickled[0]} holds Python objects, which cannot be saved. Use an array of numbers.")
    content = io.BytesIO()
    np.savez_compressed(content, header=json.dumps(header, default=_plain), **arrays)
    write_atomically(path, content.getvalue())


def read_archive(path: str | os.PathLike[str]) -> Archive:
    """Read a file of this or an earlier format, as it was written."""
    with open(path, "rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            header = json.loads(str(arrays.pop("header")))
            archive = None if header["format"] > FORMAT_VERSION else _unpack(header, arrays)
        except Exception as error:  # Damage surfaces in zipfile, zlib, NumPy or json, each with errors of its own.
            raise ValueError(
                f"{path} is not a saved agent, or is damaged ({type(error).__name__}: {error}). "
                "Pass a file from agent.save."
            ) from None
    if archive is None:
        raise ValueError(f"{path} has format {header['format']}, from a newer mtenvs. Upgrade mtenvs.")
    return archive


def _unpack(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Archive:
    def section(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

    labels = {kind: tuple(map(str, names)) for kind, names in header.get("labels", {}).items()}
    settings, state = {**header["settings"], **section("setting/")}, section("state/")
    told = tuple(name for name in header.get("told", ()) if name in settings)
    return Archive(str(header["class"]), settings, labels, told, state, header["format"])


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"A setting of type {type(value).__name__} cannot be saved. Use numbers and arrays.")
