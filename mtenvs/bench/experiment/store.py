"""A folder of results. Runs are only ever added, each batch as a new file, so writers need no lock."""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mtagents.saving.archive import Archive, read_archive
from mtenvs.bench.experiment.jobs import FAILED, Row
from mtenvs.bench.experiment.manifest import FORMAT_VERSION, Manifest, as_json, read_manifest
from mtenvs.core.scores import ACTION_CLASSES
from mtkernel.files import write_atomically

# What a run does not have is null: a run that did not finish has nothing after `versions`.
SCHEMA = pa.schema(
    [
        ("key", pa.string()),
        ("seed", pa.int64()),
        *((name, pa.string()) for name in ("task", "agent", "status", "message")),
        ("imports", pa.string()),  # The name of a file in imports/, a dash, and a mark of the writer.
        ("versions", pa.string()),  # A JSON object.
        ("defaults", pa.string()),  # The parameters of the agent that the experiment left out, as a JSON object.
        ("ranked_by", pa.string()),
        ("higher_is_better", pa.bool_()),
        ("unit", pa.string()),
        *((name, pa.map_(pa.string(), pa.float64())) for name in ("scores", "metrics", "rates")),
        ("seconds", pa.float64()),
        ("steps", pa.list_(pa.int64())),
        *((name, pa.list_(pa.float64())) for name in ("curve", "regret_per_player")),
        *((f"pulls_{name}", pa.int64()) for name in ACTION_CLASSES),
        *((f"regret_{name}", pa.float64()) for name in ACTION_CLASSES),
    ],
    metadata={"mtenvs_format": str(FORMAT_VERSION)},
)
_RESULT_COLUMNS = tuple(name for name in SCHEMA.names if name not in ("imports", "defaults"))
# Files from before these columns were added get these values.
_ADDED_COLUMNS: dict[str, object] = {"defaults": None, "rates": []}


class Store:
    """Reads and writes the manifests and runs of a results folder."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._writer, self._lists_written = uuid.uuid4().hex[:8], set[str]()

    def describe(self, description: Manifest, versions: Iterable[str], defaults: Mapping[str, str]) -> Manifest:
        """Make this experiment the folder's current one, and return its manifest. Earlier manifests stay.

        `versions` holds that column of its runs. A library that ran in several versions is listed with all.
        `defaults` holds that column by the key of each cell that has a finished run.
        """
        found: dict[str, set[str]] = {}
        for library, version in (item for text in versions for item in json.loads(text).items()):
            found.setdefault(library, set()).add(version)
        joined = {library: " and ".join(sorted(found[library])) for library in sorted(found)}
        cells = [
            cell | {"settings": json.loads(defaults.get(cell["key"], "{}")) | cell["settings"]}
            for cell in description["cells"]
        ]
        text = as_json({"mtenvs_format": FORMAT_VERSION, "versions": joined, **description, "cells": cells})
        write_atomically(self.folder / "manifests" / f"{_checksum(as_json(description).encode())[:12]}.json", text)
        write_atomically(self.folder / "manifest.json", text)
        return json.loads(text)

    def manifest(self, name: str | None = None) -> Manifest:
        """The folder's current manifest, or the one of that name in `manifests/`."""
        return read_manifest(self.folder / ("manifest.json" if name is None else f"manifests/{Path(name).stem}.json"))

    def add(self, rows: list[Row]) -> None:
        """Write a batch of runs. The file's name ends in its checksum, as Parquet's own leave out the footer."""
        if not rows:
            return
        for row in filter(lambda row: "modules" in row, rows):
            self._list_modules(row)
        rows = [row | {"imports": f"{row['imports']}-{self._writer}"} if "modules" in row else row for row in rows]
        buffer = pa.BufferOutputStream()
        pq.write_table(pa.Table.from_pylist(rows, SCHEMA), buffer, compression="zstd", write_page_checksum=True)
        content = buffer.getvalue().to_pybytes()
        write_atomically(self.folder / "runs" / f"{time.time_ns():020}-{_checksum(content)}.parquet", content)

    def add_trained(self, key: str, row: Row) -> Path:
        """Write the file of a training's row. Its name holds the key, the time, its `imports` and its checksum."""
        self._list_modules(row)
        path = self.folder / "trained" / f"{key}-{time.time_ns():020}-{row['imports']}-{_checksum(row['file'])}.npz"
        write_atomically(path, row["file"])
        return path

    def trained(self, key: str) -> dict[Path, str]:
        """The stored trainings of this key, the oldest first, each with its `imports`."""
        paths = sorted(self.folder.glob(f"trained/{key}-*-*-*.npz"))
        return {path: path.stem.split("-")[2] for path in paths}

    def read_trained(self, path: Path) -> Archive:
        """The content of one of those files."""
        if not path.stem.endswith(_checksum(path.read_bytes())):
            raise ValueError(
                f"{path} is damaged (its checksum is not the one in its name). Move it away, and the next run trains "
                "the agent again."
            )
        return read_archive(path)

    def read(self, manifest: Manifest, columns: Sequence[str] = _RESULT_COLUMNS) -> pa.Table:
        """A row for each stored run of this experiment, in the current format.

        Of a run's rows that were not outdated when the experiment began, the first that did not fail counts. So an
        earlier manifest keeps its own runs after a library has changed. In format 1, the last row counted.
        """
        needed = ["key", "seed", "status", "imports"]
        table = self._rows(manifest, list(dict.fromkeys([*needed, *columns])))
        outdated, settled, places = set(manifest.get("outdated", ())), set(), {}
        for place, (key, seed, status, imports) in enumerate(
            zip(*table.select(needed).to_pydict().values(), strict=True)
        ):
            if imports not in outdated and (run := (key, seed)) not in settled:
                places[run] = place
                if status != FAILED and manifest.get("mtenvs_format") != 1:
                    settled.add(run)
        table = table.select(columns)
        return table if len(places) == len(table) else table.take(np.array(sorted(places.values()), np.int64))

    def imported_modules(self, manifest: Manifest) -> dict[str, str]:
        """For each value of `imports` among this experiment's runs, its list of modules, or "" if that is lost."""
        values = self._rows(manifest, ["key", "seed", "imports"])["imports"].drop_null().unique().to_pylist()
        return self.modules_of(values)

    def modules_of(self, values: Iterable[str]) -> dict[str, str]:
        """The same for these values."""
        paths = {value: self.folder / "imports" / f"{Path(value.partition('-')[0]).name}.txt" for value in values}
        return {value: path.read_text("utf-8", "replace") if path.is_file() else "" for value, path in paths.items()}

    def _list_modules(self, row: Row) -> None:
        if (digest := row["imports"]) not in self._lists_written:
            write_atomically(self.folder / "imports" / f"{digest}.txt", row["modules"])
            self._lists_written.add(digest)

    def _rows(self, manifest: Manifest, columns: list[str]) -> pa.Table:
        """Every row of this experiment's cells and seeds, the oldest first."""
        keys = {cell["key"] for cell in manifest["cells"]}
        seeds = range(manifest["first_seed"], manifest["first_seed"] + manifest["seeds"])
        tables = [SCHEMA.empty_table().select(columns)]
        for table in self._files(manifest, columns):
            runs = zip(table["key"].to_pylist(), table["seed"].to_pylist(), strict=True)
            tables.append(table.filter(np.array([key in keys and seed in seeds for key, seed in runs], bool)))
        return pa.concat_tables(tables)

    def _files(self, manifest: Manifest, columns: list[str]) -> Iterator[pa.Table]:
        for path in sorted(self.folder.glob("runs/*.parquet")):
            content, checksum = path.read_bytes(), path.stem.rpartition("-")[2]
            is_format_1 = len(checksum) == 8  # Its names end in eight random digits.
            try:
                if not is_format_1 and checksum != _checksum(content):
                    raise ValueError("its checksum is not the one in its name")
                if is_format_1 == (manifest.get("mtenvs_format") == 1):
                    table = pq.ParquetFile(pa.BufferReader(content)).read(None if is_format_1 else columns, False)
                    yield _from_format_1(table, manifest).select(columns) if is_format_1 else _completed(table, columns)
            except (pa.ArrowException, OSError, ValueError, KeyError) as error:
                raise ValueError(
                    f"{path} is damaged ({error}). Move it away, and the next run redoes its part."
                ) from None


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _completed(table: pa.Table, columns: list[str]) -> pa.Table:
    for name in _ADDED_COLUMNS.keys() & set(columns) - set(table.column_names):
        field = SCHEMA.field(name)
        table = table.append_column(field, pa.array([_ADDED_COLUMNS[name]] * len(table), field.type))
    return table.select(columns)


def _from_format_1(table: pa.Table, manifest: Manifest) -> pa.Table:
    """Format 1 had a column for each score, the ranking one first, and kept the versions in the manifest."""
    names = [name for name in table.column_names if name not in SCHEMA.names]
    episodic = {cell["key"] for cell in manifest["cells"] if "episodes" in manifest["tasks"][cell["task"]]["public"]}
    rows = table.to_pylist()
    for row in rows:
        row |= _ADDED_COLUMNS | {"versions": json.dumps(manifest["versions"])}
        if scores := {name: row[name] for name in names if row[name] is not None}:
            unit = "episodes" if row["key"] in episodic else "rounds" if row["steps"] else "steps"
            row |= {"scores": scores, "ranked_by": next(iter(scores)), "higher_is_better": False, "unit": unit}
            row |= {"metrics": {}} | {name: row[name] or [] for name in ("steps", "curve", "regret_per_player")}
    return pa.Table.from_pylist(rows, SCHEMA)
