"""The base of every built-in agent: its settings, and saving and loading without pickle."""

import inspect
import io
import json
import os
import zipfile
from typing import Any, ClassVar, Self

import numpy as np

from mtkernel.files import write_atomically

FORMAT_VERSION = 1
_SETTING, _STATE = "setting/", "state/"


class Agent:
    """Subclasses give `act` and `update`, and `snapshot` and `restore` for what they have learned."""

    settings: dict[str, Any]
    classes: ClassVar[dict[str, type["Agent"]]] = {}

    def __init_subclass__(cls) -> None:
        Agent.classes[cls.__name__] = cls

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        agent = super().__new__(cls)
        # Defaults are kept too, so that a saved agent outlives a change to them.
        bound = inspect.signature(agent.__init__).bind_partial(*args, **kwargs)  # type: ignore[misc]
        bound.apply_defaults()
        agent.settings = dict(bound.arguments)
        for name, parameter in bound.signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                agent.settings |= agent.settings.pop(name)
        return agent

    def snapshot(self) -> dict[str, np.ndarray]:
        raise NotImplementedError(f"{type(self).__name__} cannot be saved.")

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        raise NotImplementedError(f"{type(self).__name__} cannot be loaded.")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent to exactly this path, as a NumPy archive. The write is atomic."""
        arrays: dict[str, Any] = {_STATE + name: array for name, array in self.snapshot().items()}
        plain = {}
        for name, value in self.settings.items():
            if isinstance(value, np.ndarray):
                arrays[_SETTING + name] = value
            else:
                plain[name] = value
        header = {"format": FORMAT_VERSION, "class": type(self).__name__, "settings": plain}
        text = json.dumps(header, default=_plain)
        archive = io.BytesIO()
        np.savez_compressed(archive, header=text, allow_pickle=False, **arrays)
        write_atomically(path, archive.getvalue())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read an agent of this class that `save` wrote. It continues as the saved one would have."""
        header, arrays = read_archive(path)
        found = cls if header["class"] == cls.__name__ else Agent.classes.get(header["class"])
        if found is None or not issubclass(found, cls):
            raise ValueError(f"{path} holds a {header['class']}, not a {cls.__name__}. Use mtagents.load.")
        agent = found(**header["settings"], **_section(arrays, _SETTING))
        agent.restore(_section(arrays, _STATE))
        return agent


def read_archive(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with open(path, "rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        header = json.loads(str(arrays.pop("header")))
    except (ValueError, KeyError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not a saved agent ({error}). Pass a file from agent.save.") from None
    if header["format"] > FORMAT_VERSION:
        raise ValueError(f"{path} has format {header['format']}, from a newer mtenvs. Upgrade mtenvs.")
    return header, arrays


def _section(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"A setting of type {type(value).__name__} cannot be saved. Use numbers and arrays.")
