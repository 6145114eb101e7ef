"""What each format stores in its own way. Each must give the CSV file's result, or name the cell."""

import csv
import gzip
import json
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtenvs.data import read_log, read_means
from mtenvs.data.csv_table import CsvTable

HEADER = ["player", "arm", "reward", "note"]
LONG_IDS = [1_234_567_890_123_456_001, 1_234_567_890_123_456_002]


def workbook(folder, rows, merged=(), formats=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell, shown_as in (formats or {}).items():
        book.active[cell].number_format = shown_as
    book.save(path := folder / "book.xlsx")
    return path


def rewrite(path, *changes):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for old, new in changes:
        assert any(old in text for text in parts.values())
        parts = {name: text.replace(old, new) for name, text in parts.items()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)


@settings(max_examples=80)
@given(st.lists(st.sampled_from(['"', '""', ',"', '",', ",", "a", "b", "\n", "\n", ', "']), max_size=24))
def test_a_csv_file_has_the_rows_of_pythons_strict_reader_or_is_refused(tmp_path_factory, pieces):
    text = "x,y\n" + "".join(pieces) + "\n"
    (path := tmp_path_factory.getbasetemp() / "pieces.csv").write_text(text)
    table = CsvTable(path, "utf-8")
    table.head_size = 5  # Quoted cells then run over the ends of blocks.
    try:
        expected = list(csv.reader(text.splitlines(True), skipinitialspace=True, strict=True))
    except csv.Error:
        with pytest.raises(ValueError, match="double quote"):
            list(table.first_rows())
    else:
        assert list(map(filled, table.first_rows())) == list(map(filled, expected))


def filled(row):
    return {place: cell.strip() for place, cell in enumerate(row) if cell.strip()}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_padding_around_quotes_is_no_part_of_a_label(tmp_path, encoding):
    (path := tmp_path / "log.csv").write_text('player,arm,reward\n"FR", "u, v",1\n"D" ,  "u, v",0\n')
    instance = read_log(path, encoding=encoding)
    assert (instance.players, instance.arms) == (("D", "FR"), ("u, v",))


def test_two_stray_quotes_in_an_unused_column_swallow_no_rows(tmp_path):
    (path := tmp_path / "log.csv").write_text('player,arm,reward,note\nx,a,1,"so\nx,a,0,ok\nx,a,0,"so\n')
    with pytest.raises(ValueError, match="from line 2 on"):
        read_log(path)


@pytest.mark.parametrize("stored", ["<v></v>", "<v>0</v>"])
def test_a_formula_that_was_never_calculated_is_named(tmp_path, stored):
    path = workbook(tmp_path, [HEADER, ["x", "a", 1, "=1/2"], ["x", "b", 0, "=1/2"]])
    rewrite(path, ("<v />", stored))
    assert read_log(path).means.tolist() == [[1, 0]]
    for read in (lambda: read_log(path, features="note"), lambda: read_means(path, "arm")):
        with pytest.raises(ValueError, match="cell D2 has a formula"):
            read()


def test_a_calculated_formula_is_its_result(tmp_path):
    path = workbook(tmp_path, [HEADER, ["x", "a", 1], ["x", "b", "=1-1"]])
    rewrite(path, ("<v />", "<v>0</v>"), (' fullCalcOnLoad="1"', ""))
    assert read_log(path).means.tolist() == [[1, 0]]


@pytest.mark.parametrize("high", [1, 100])
def test_a_percentage_is_what_the_cell_shows(tmp_path, high):
    rows = [[], [None, "player", "soup", "tea"], [None, "ann", 0.4, 0.575], [None, "bo", 0.07 * high, 0.2 * high]]
    path = workbook(tmp_path, rows, formats={"C3": "0%", "D3": "0.0%", "C4": '0"%"'})
    assert read_means(path, reward_range=(0, high)).means.ravel() == pytest.approx([0.4, 0.575, 0.07, 0.2])


def test_an_error_cell_is_not_a_missing_one(tmp_path):
    rows = [HEADER, ["x", "a", 1], ["x", "a", "#N/A"], ["x", "b", 0]]
    assert read_log(workbook(tmp_path, rows), missing="skip").means.tolist() == [[1, 0]]
    with pytest.raises(ValueError, match="'#REF!', which is not a number"):
        read_log(workbook(tmp_path, [*rows, ["x", "b", "#REF!"]]), missing="skip")
    with pytest.raises(ValueError, match="column 'tea' has '#REF!'"):
        read_means(workbook(tmp_path, [["player", "soup", "tea"], ["ann", 0.4, "#REF!"]]))


def test_every_cell_of_a_merged_range_has_its_value(tmp_path):
    rows = [["Survey"], HEADER, ["x", "a", 1, "May"], [None, "a", 0], [None, "b", 1], [None, "b", 0, "June"]]
    path = workbook(tmp_path, rows, ["A1:D1", "A3:A6", "D3:D5"])
    assert read_log(path, where={"note": "May"}).means.tolist() == [[0.5, 1]]
    path = workbook(tmp_path, [["Survey"], ["player", "soup", "tea"], ["ann", 0.4]], ["A1:C1", "B3:C3"])
    assert read_means(path).means.tolist() == [[0.4, 0.4]]


def test_an_old_workbook_is_read_unless_it_may_hide_percentages():
    path = Path(__file__).with_name("ratings.xls")
    assert read_log(path, reward="stars", reward_range=(1, 5)).means.tolist() == [[0.25, 1], [0.75, 0.5]]
    assert read_log(path, reward="rate").means.ravel() == pytest.approx([0.4, 0.5, 0.7, 0.2])
    with pytest.raises(ValueError, match="may be percentages"):
        read_log(path, reward="rate", reward_range=(0, 100))


def test_long_ids_stay_apart_beside_a_null(tmp_path):
    table = pa.table({"player": [*LONG_IDS, None], "arm": [1, 1, 1], "reward": [0, 1, None]})
    pq.write_table(table, tmp_path / "log.parquet")
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    for name in ("log.parquet", "log.jsonl"):
        assert read_log(tmp_path / name, missing="skip").players == tuple(map(str, LONG_IDS))
    with pytest.raises(ValueError, match="has lost digits"):
        read_log(table.to_pandas(), missing="skip")


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(2),
        pd.Index([5, 3]),
        pd.RangeIndex(1, 5, 2, name="shop"),
        pd.Index(["ann", "bo"]),
        pd.MultiIndex.from_tuples([("FR", 1), ("FR", 2)], names=["country", "shop"]),
    ],
)
def test_a_parquet_file_has_its_frames_labels(tmp_path, index):
    frame = pd.DataFrame({"soup": [0.4, 0.7], "tea": [0.5, 0.2]}, index)
    frame.to_parquet(tmp_path / "means.parquet")
    stored, expected = read_means(tmp_path / "means.parquet"), read_means(frame)
    assert (stored.players, stored.arms) == (expected.players, ("soup", "tea"))
    assert stored.means.tolist() == frame.to_numpy().tolist()


def test_json_lines_may_differ_in_their_keys_and_types(tmp_path):
    text = '{"player": 7, "arm": "a", "reward": true, "page": {"id": 1}}\n\n{"arm": "a", "player": "7", "reward": 0}\n'
    text += '{"player": 7, "arm": "2020-01-01", "reward": 0.25, "late": 1}\n{"player": 7, "arm": "a"}\n'
    (path := tmp_path / "log.jsonl.gz").write_bytes(gzip.compress(text.encode()))
    instance = read_log(path, missing="skip")
    assert (instance.arms, instance.means.tolist()) == (("2020-01-01", "a"), [[0.25, 0.5]])
    (path := tmp_path / "log.jsonl").write_text(text + '{"player": 7, "ar')
    with pytest.raises(ValueError, match="line 6"):
        read_log(path, missing="skip")
