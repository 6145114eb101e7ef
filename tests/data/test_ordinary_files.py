"""Files as they come from spreadsheets, databases and scripts, in each format."""

import csv
import gzip
import pickle
from itertools import cycle, product

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mtenvs.data import read_log, read_means, sources

PLAIN = "player,arm,reward\nx,a,1\nx,b,0\n"
COUNTS = "player,arm,reward,count\nx,a,1,10\nx,a,0,990\nx,b,1,200\nx,b,0,800\n"
CLICKS = "player,arm,clicks,impressions\nx,a,10,1000\nx,b,200,1000\n"
MISSING = "player,arm,reward\np,a,1\np,b,NA\np,b,0\np,a,\n"
BARE = "7,1,5,100\n7,2,3,101\n8,1,4,102\n8,2,1,103\n"
VISITS = "visitor,version,returned\n1,A,TRUE\n2,B,FALSE\n3,A,FALSE\n4,B,FALSE\n"
PIVOT = "Row Labels,a,b,Grand Total\nx,.4,.9,.65\ny,.7,.6,.65\nGrand Total,.55,.75,.65\n"
RANKED = "task,a,b\nx,40,90\ny,70,60\nAverage_Rank,1.5,1.5\nWins,1,1\n"
SIZED = "task,a,b,#\nx,40,90,6\ny,70,60,29\n"
IDS = "shop,a,b\n1,2.6,4.6\n3,3.8,3.4\n"
STARS, PERCENT, TABLE = {"reward_range": (1, 5)}, {"reward_range": (0, 100)}, [[0.4, 0.9], [0.7, 0.6]]
APOSTROPHES = "player,arm,reward,note\nx,a,1,'twas good\nx,b,0,ok\nx,a,0,bad\nx,b,1,ok\nx,a,0,the kids'\nx,b,1,ok\n"

READ = {
    "apostrophes": (read_log, APOSTROPHES, {}, [[1 / 3, 2 / 3]]),
    "counts": (read_log, COUNTS, {"count": "count"}, [[0.01, 0.2]]),
    "counts ignored": (read_log, COUNTS, {"ignore": "count"}, [[0.5, 0.5]]),
    "repeated counts": (read_log, COUNTS + "x,b,1,200\nx,c,1,0\n", {"count": "count"}, [[0.01, 1 / 3]]),
    "clicks": (read_log, CLICKS, {"reward": "clicks", "impressions": "impressions"}, [[0.01, 0.2]]),
    "missing": (read_log, MISSING, {"missing": "skip"}, [[1, 0]]),
    "no header": (read_log, BARE, {"header": False, **STARS}, [[1, 0.5], [0.75, 0]]),
    "by position": (read_log, BARE, {"header": False, "player": 1, "arm": 0, **STARS}, [[1, 0.75], [0.5, 0]]),
    "no player": (read_log, VISITS, {"player": None, "arm": "version", "reward": "returned"}, [[0.5, 0]]),
    "two player columns": (read_log, "p,q,arm,reward\nx,1,a,1\nx,2,a,0\n", {"player": ["p", "q"]}, [[1], [0]]),
    "where": (read_log, "player,arm,reward,year\nx,a,1,2020\nx,a,?,2021\n", {"where": {"year": 2020}}, [[1]]),
    "whole numbers": (read_log, "player,arm,reward,y\nx,a,1,20\nx,a,0,20.0\nx,a,0,21\n", {"where": {"y": 20}}, [[0.5]]),
    "ignored arm": (read_log, PLAIN, {"ignore": "b"}, [[1]]),
    "total row": (read_log, PLAIN + "Total,,1\n", {"ignore": "Total"}, [[1, 0]]),
    "joined files": (read_log, PLAIN + PLAIN.replace("a,1", "a,0"), {}, [[0.5, 0]]),
    "short rows": (read_log, "player,arm,reward,note\nx,a,1\nx,b,0,ok\n", {}, [[1, 0]]),
    "accents": (read_log, "player,arm,reward\nx,caf\u00e9,1\nx,cafe\u0301,0\n", {}, [[0.5]]),
    "pivot": (read_means, PIVOT, {"ignore": "Grand Total"}, TABLE),
    "chosen rows": (read_means, RANKED, {"rows": ["x", "y"], **PERCENT}, TABLE),
    "chosen columns": (read_means, SIZED, {"columns": ["a", "b"], **PERCENT}, TABLE),
    "named ids": (read_means, IDS, {"player": "shop", **STARS}, TABLE),
    "known ids": (read_means, IDS.replace("shop", "shopId"), STARS, TABLE),
    "percentages": (read_means, "player,a,b\nx,40%,90%\ny,70%,60 %\n", {}, TABLE),
    "percentage points": (read_means, "player,a,b\nx,40%,90%\ny,70%,60%\n", PERCENT, TABLE),
    "saved index": (read_means, ",player,a,b\n0,x,0.4,0.9\n1,y,0.7,0.6\n", {}, TABLE),
    "labels without a header": (read_means, "x,0.4,0.9\ny,0.7,0.6\n", {"header": False}, TABLE),
    "an arm called n": (read_means, "player,m,n\nx,0.4,0.9\ny,0.7,0.6\n", {}, TABLE),
}
REFUSED = {
    "counts": (read_log, COUNTS, {}, "count='count'"),
    "counts by any name": (read_log, COUNTS.replace("count", "Anzahl"), {}, "count='Anzahl'"),
    "broken count": (read_log, COUNTS.replace("990", "9.5"), {"count": "count"}, "'9.5', which is not a whole"),
    "clicks": (read_log, CLICKS, {"reward": "clicks"}, "impressions='impressions'"),
    "clicks as counts": (read_log, CLICKS, {"reward": "clicks", "count": "impressions"}, "in impressions"),
    "swapped clicks": (read_log, CLICKS, {"reward": "impressions", "impressions": "clicks"}, "more than its"),
    "missing": (read_log, MISSING, {}, "missing='skip'"),
    "no header": (read_log, BARE, STARS, "header=False"),
    "data as a header": (read_log, BARE, {"player": "7", "arm": "1", "reward": "5", **STARS}, "header=False"),
    "no player": (read_log, VISITS, {"arm": "version", "reward": "returned"}, "player=None"),
    "total row": (read_log, PLAIN + "Total,a,1\n", {}, "looks like a summary"),
    "misspelt ignore": (read_log, PLAIN, {"ignore": "bots"}, "'bots' to ignore"),
    "misspelt where": (read_log, PLAIN, {"where": {"arm": ["a", "B"]}}, "Did you mean 'b'"),
    "pivot": (read_means, PIVOT, {}, r"ignore=\['Grand Total'\]"),
    "total column": (read_means, "player,a,b,Total\nx,.04,.09,.13\ny,.07,.06,.13\n", {}, "column 'Total'"),
    "total by any name": (read_means, "player,a,b,Summe\nx,.04,.09,.13\ny,.07,.05,.12\n", {}, "column 'Summe'"),
    "rounded means": (
        read_means,
        "player,a,b,c,Schnitt\nx,.2,.5,.3,.33\ny,.3,.6,.1,.33\nz,.1,.7,.4,.4\n",
        {},
        "Schnitt",
    ),
    "summary rows": (read_means, RANKED, PERCENT, r"ignore=\['Average_Rank', 'Wins'\]"),
    "count column": (read_means, SIZED, PERCENT, "column '#'"),
    "unnamed counts": (read_means, "task,a,b,k\nx,4.5,9.1,6\ny,7.2,6.3,29\nz,1.5,2.5,9\n", PERCENT, "column 'k'"),
    "ids": (read_means, IDS + "2,3.1,3.3\n", STARS, "player='shop'"),
    "misspelt row": (read_means, RANKED, {"rows": ["x", "yy"], **PERCENT}, "no row 'yy'"),
    "accents": (read_means, "player,a\ncaf\u00e9,1\ncafe\u0301,0\n", {}, "twice"),
}


def saved(folder, text, suffix=".csv"):
    path = folder / f"data{suffix}"
    if suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in csv.reader(text.splitlines()):
            book.active.append([float(cell) if cell.replace(".", "", 1).isdigit() else cell for cell in row])
        book.save(path)
    else:
        text = text.replace(",", {".tsv": "\t", ".dat": "::"}.get(suffix, ","))
        path.write_bytes(gzip.compress(text.encode()) if suffix == ".csv.gz" else text.encode())
    return path


@pytest.mark.parametrize(
    ("case", "suffix"),
    [
        *product(READ, [".csv", ".xlsx"]),
        *zip(READ, cycle([".tsv", ".dat", ".csv.gz"])),  # These differ from CSV only in how they are split.
    ],
)
def test_file_gives_the_right_means(tmp_path, case, suffix):
    reader, text, options, means = READ[case]
    np.testing.assert_allclose(reader(saved(tmp_path, text, suffix), **options).means, means, atol=1e-12)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("case", REFUSED)
def test_doubtful_file_names_the_mend(tmp_path, case, suffix):
    reader, text, options, message = REFUSED[case]
    with pytest.raises(ValueError, match=message):
        reader(saved(tmp_path, text, suffix), **options)


def test_quotes_late_in_a_file(tmp_path):
    text = PLAIN + "x,a,1\n" * 30_000
    assert read_log(saved(tmp_path, text + 'x,"Smith, J",1\nx,"a",1\n')).arms == ("a", "b", "Smith, J")
    with pytest.raises(ValueError, match="line 30004"):
        read_log(saved(tmp_path, text + 'x,"a,1\nx,b,1\n'))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(tmp_path, encoding):
    (path := tmp_path / "log.csv").write_text(PLAIN + "x,a,1\n" * 30_000 + "x,café,1\n", encoding)
    assert read_log(path, encoding=encoding).arms == ("a", "b", "café")
    with pytest.raises(ValueError, match="encoding="):
        read_log(path)


@pytest.mark.parametrize("suffix", [".csv.gz", ".xlsx"])
def test_a_cut_file_is_refused(tmp_path, suffix):
    rows = "".join(f"x,a,{reward}\n" for reward in np.random.default_rng(0).random(20_000 if "gz" in suffix else 9))
    path = saved(tmp_path, PLAIN + rows, suffix)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4] + bytes(4))
    with pytest.raises(ValueError, match="cannot be read"):
        read_log(path)


def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="unpacked size"):
        read_log(saved(tmp_path, PLAIN + "x,a,1\n" * 200, ".csv.gz"))


def test_one_of_several_sheets_is_chosen(tmp_path):
    book = openpyxl.load_workbook(path := saved(tmp_path, PLAIN, ".xlsx"))
    book.create_sheet("About").append(["An A/B test"])
    book.save(path)
    assert read_log(path, sheet="Sheet").means.tolist() == [[1, 0]]
    with pytest.raises(ValueError, match="Set sheet to one of: Sheet, About"):
        read_log(path)


def test_a_frame_may_have_any_kind_of_label():
    frame = pd.DataFrame({"player": pd.cut([5, 25], [0, 10, 30]), "reward": np.float32([0.1, 0])})
    instance = read_log(frame.assign(arm=pd.Period("2020-01")), reward_range=(0, 0.1))
    assert (instance.players, instance.arms) == (("(0, 10]", "(10, 30]"), ("2020-01",))
    assert instance.means.tolist() == [[1], [0]]


def test_notes_say_what_was_used(tmp_path):
    notes = read_means(saved(tmp_path, RANKED), rows=["x", "y"], columns="b", **PERCENT).source_notes
    assert {"Players: x, y.", "Arms: b.", "Ignored columns: a.", "Ignored rows: Average_Rank, Wins."} <= set(notes)
    assert "Left out 2 rows without a reward." in read_log(saved(tmp_path, MISSING), missing="skip").source_notes


def test_row_order_and_format_leave_no_trace(tmp_path):
    rng, size = np.random.default_rng(0), 150_000
    rewards = np.sort(rng.normal(0.2, 0.3, size).clip(0, 1).round(5))
    frame = pd.DataFrame({"player": rng.integers(3, size=size), "arm": rng.choice(["a", "b"], size), "reward": rewards})
    frame.to_csv(tmp_path / "log.csv", index=False)
    (shuffled := frame.sample(frac=1, random_state=0)).to_parquet(tmp_path / "log.parquet", index=False)
    sources = tmp_path / "log.csv", tmp_path / "log.parquet", shuffled.astype({"arm": "category"})
    (pickled,) = {pickle.dumps(read_log(source)) for source in sources}
    assert len(pickled) < 300_000
    means = frame.pivot_table("reward", "player", "arm")
    np.testing.assert_allclose(pickle.loads(pickled).means, means, atol=1e-11)
