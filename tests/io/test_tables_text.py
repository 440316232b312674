import bz2
import csv
import gc
import gzip
import io
import lzma
import pickle
import tempfile
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from daskmeans.errors import InputError, RunError
from daskmeans.io.opening import open_source
from daskmeans.io.source import ReadOptions
from daskmeans.io.tables import lines, scratch

CLEAN = (
    "id,town,größe,visits\n007,Köln,1.5,10\n008,Nîmes,-2.25,2000\n009,Oslo,0.125,3\n010,Bern,4,7\n"
)
ROWS = [[1.5, 10], [-2.25, 2000], [0.125, 3], [4, 7]]
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def rows_of(source):
    return np.vstack([part.read().rows for part in source.parts])


def kept_of(source):
    return pa.concat_tables(part.read(with_kept=True).kept for part in source.parts).to_pydict()


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_source(path, ReadOptions(**options))

    return read


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "doubled tabs": CLEAN.replace(",", "\t").replace("\t4\t", "\t4\t\t"),
    "doubled and trailing tabs": CLEAN.replace(",", "\t")
    .replace("\t4", "\t4\t")
    .replace("\n", "\t\n"),
    "padded": CLEAN.replace(",", ", "),
    "padded quotes": CLEAN.replace(",", ", ").replace("Oslo", '"Oslo"'),
    "decimal commas": EUROPEAN,
    "grouped by points": EUROPEAN.replace("2000", "2.000"),
    "grouped by commas": CLEAN.replace("2000", '"2,000"'),
    "grouped by spaces": EUROPEAN.replace("2000", "2\u202f000"),
    "minus sign": CLEAN.replace("-", "−"),
    "accounting": CLEAN.replace("-2.25", "(2.25)"),
    "exponent": CLEAN.replace("2000", "2E+03"),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "empty rows": CLEAN.replace("\n009", "\n\n  \n,,,\n009") + ",,,\n\n",
    "bare separators": CLEAN + ",,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "title": "Visits by town, 2024\n\n" + CLEAN,
    "padded title": "Visits,,,\nExported:,2024-01-31,,\n,,,\n" + CLEAN,
    "group names": "who,,what,\n" + CLEAN,
    "excel hint": "sep=;\n" + EUROPEAN,
    "numpy header": "# " + CLEAN,
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_files_as_people_save_them_give_the_clean_result(read, content):
    source = read(content, keep=["town"])
    assert source.columns == ("größe", "visits")
    assert_array_equal(rows_of(source), ROWS)
    assert kept_of(source) == {
        "town": ["Köln", "Nîmes", "Oslo", "Bern"],
        "id": ["007", "008", "009", "010"],
    }


@pytest.mark.parametrize(
    ("content", "warning"),
    [(CLEAN + "Total,,3.375,2020\n", "totals"), (f"{HEADER}\n,,m,-\n{BODY}", "units")],
)
def test_totals_and_units_are_skipped_with_a_warning(read, content, warning):
    with pytest.warns(UserWarning, match=warning):
        assert_array_equal(rows_of(read(content)), ROWS)


def test_rows_that_only_resemble_totals_or_units_are_data(read):
    assert read(CLEAN + "011,Total,1,5\n").n_rows == 5
    assert read("a,b\n1,2\n2,1\n3,3\n").n_rows == 3
    assert read(f"{HEADER}\n006,Rome,NA,-\n{BODY}").n_rows == 5


@pytest.mark.parametrize(
    ("content", "columns", "first_row"),
    [
        ("1.5,2\n3,4.5\n6,7\n", ("column0", "column1"), [1.5, 2]),
        ("1,2,3\n4,5,6\n7,8,9\n", ("column0", "column1", "column2"), [1, 2, 3]),
        ("1,5;2,5\n3,25;4,5\n6;7,1\n", ("column0", "column1"), [1.5, 2.5]),
        ("ann,1.5\nbo,2.5\ncy,3\n", ("column1",), [1.5]),
        ("0,1\n0.5,0.25\n1.5,2.5\n", ("0", "1"), [0.5, 0.25]),
        (",0,1\n0,5,3\n1,2,8\n", ("0", "1"), [5, 3]),
        ("land,2019,2020\nA,5,3\nB,2,8\n", ("2019", "2020"), [5, 3]),
        ('"a" "b"\n"1" 5 3\n"2" 2 8\n', ("a", "b"), [5, 3]),
        ("annual income\n15\n16\n17\n", ("annual income",), [15]),
        ("a,a,b\n1,2,5\n3,4,1\n", ("a", "a.1", "b"), [1, 2, 5]),
    ],
)
def test_the_header_is_told_from_data(read, content, columns, first_row):
    source = read(content)
    assert source.columns == columns
    assert rows_of(source)[0].tolist() == first_row


@pytest.mark.parametrize(
    ("content", "message", "options", "first_row"),
    [
        ("a;b\n1,234;5\n2,345;6\n", "could be 1.234 or 1234", {"decimal": ","}, [1.234, 5]),
        ("a;b\n1.234;5\n345;6\n", "could be 1.234 or 1234", {"decimal": ","}, [1234, 5]),
        ("a;b\n1,046;5,5\n955;6\n", "could be 1.046", {"decimal": ","}, [1.046, 5.5]),
        ("10,20,30\n5,1,3\n2,8,4\n", "header or data", {"skip_rows": 0}, [5, 1, 3]),
        ("10,20,30\n5,1,3\n2,8,4\n", "header or data", {"no_header": True}, [10, 20, 30]),
        ("Title\n5,1,3\n2,8,4\n", "skip_rows=1", {"skip_rows": 1, "no_header": True}, [5, 1, 3]),
        ("x\n1,5\n2,5\n3,25\n", "header|sep=", {"sep": ";"}, [1.5]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(
    read, content, message, options, first_row
):
    with pytest.raises(InputError, match=message):
        read(content)
    assert rows_of(read(content, **options))[0].tolist() == first_row


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (CLEAN.replace("2000", "about 5"), r"\"visits\".*'about 5' in row 1 of"),
        ("a,b\n$1.50,2\n$2.50,3\n", r"\"a\".*'\$1.50'"),
        (CLEAN + "011,Ro", "row 4 .* has 2 fields"),
        (CLEAN.replace("Oslo", "Oslo,Norway"), "row 2 .* has 5 fields"),
        (CLEAN + '011,"Rome,1,2\n012,Pisa,3,4\n', "never closed"),
        (CLEAN + CLEAN, "'größe' in row 4"),
        ("a,b\nx,y\nz,w\n", "no numeric column"),
        (b"\x81\x8d\xff\x00" * 50, "encoding="),
        (CLEAN.encode("utf-16-le"), "encoding="),
        ("1," * 20_001 + "\n", "limit is 20,000"),
        ("a,b\n" + "1" * (2**22 + 1), "limit of 4 MB"),
    ],
    ids=range(13),
)
def test_bad_files_are_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_missing_words_and_markers(read):
    source = read("a;b\n1,5;#DIV/0!\nn/a;2\n-200,0;3\nnone yet;\n", na_values=["-200", "none yet"])
    assert_array_equal(rows_of(source), [[1.5, np.nan], [np.nan, 2], [np.nan, 3], [np.nan] * 2])


def test_late_changes_in_a_column_are_read_exactly(read, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 50_000)
    text = "a,late,b\n" + "1,,2\n" * 40_000
    rows = rows_of(read(text + "0.1,7,16777217\n"))
    assert rows[-1].tolist() == [0.1, 7, 16777217]
    with pytest.raises(InputError, match="'oops' in row 40,000"):
        read(text + "oops,7,1\n")
    with pytest.raises(InputError, match=r"row 40,000 .* has 2 fields"):
        read(text + "1,7\n")


def test_text_that_stops_being_ascii_late(read):
    text = "a,b,town\n" + "1,2,Bern\n" * 10_000 + "3,4,Köln\n"
    assert kept_of(read(text, keep=["town"]))["town"][-1] == "Köln"
    assert rows_of(read(text.encode("cp1252")))[-1].tolist() == [3, 4]
    with pytest.raises(InputError, match="encoding="):
        read(text.encode("cp1252"), keep=["town"])
    source = read(text.encode("cp1252"), keep=["town"], encoding="cp1252")
    assert kept_of(source)["town"][-1] == "Köln"


def test_kept_columns_are_integers_only_if_that_changes_none(read):
    text = "n,zip,land,x\n9007199254740993,01067,NA,1\n,10115,DE,2\n"
    assert kept_of(read(text, keep=["n", "zip", "land"])) == {
        "n": [9007199254740993, None],
        "zip": ["01067", "10115"],
        "land": ["NA", "DE"],
    }


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text('a,"\n\r', max_size=6), min_size=1, max_size=12),
    st.integers(1, 20),
    st.booleans(),
)
def test_blocks_end_where_records_do(notes, size, with_stray_quote):
    text = io.StringIO()
    text.write('0,5" nail\n' * with_stray_quote)
    csv.writer(text).writerows(enumerate(notes))
    data = text.getvalue().encode()
    chunks = (data[start : start + size] for start in range(0, len(data), size))

    def records(block):
        return [row for row in csv.reader(io.StringIO(block.decode(), newline="")) if row]

    blocks = lines.whole_records(chunks, ",", "data.csv")
    assert [row for block in blocks for row in records(block)] == records(data)


def test_a_large_file_goes_through_scratch_unchanged(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 30_000)
    monkeypatch.setattr(scratch, "IN_MEMORY_BYTES", 50_000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    values = np.random.default_rng(0).normal(size=(6000, 3))
    frame = pd.DataFrame(values, columns=list("abc"))
    frame["note"] = [f'line {row}\nsays "1,2"' for row in range(len(frame))]
    frame.to_csv(tmp_path / "data.csv", index=False)

    source = open_source(tmp_path / "data.csv", ReadOptions(keep=["note"]))
    assert kept_of(source)["note"] == frame["note"].tolist()
    on_worker = pickle.dumps(source.parts[0])
    assert len(on_worker) < 10_000
    assert_array_equal(pickle.loads(on_worker).read().rows, values)
    assert_array_equal(rows_of(source), values)

    del source
    gc.collect()
    assert not list(tmp_path.glob("daskmeans-*"))
    with pytest.raises(RunError, match=r"scratch copy of .*data.csv"):
        pickle.loads(on_worker).read()

    open_source(tmp_path / "data.csv", ReadOptions(), scratch=str(tmp_path / "mine"))
    gc.collect()
    assert list((tmp_path / "mine").rglob("*.arrow"))


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("data.csv", data)
    return buffer.getvalue()


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": zipped,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_are_read_and_cut_ones_refused(read, suffix):
    data = COMPRESSORS[suffix](CLEAN.encode())
    assert_array_equal(rows_of(read(data, f"data.csv.{suffix}")), ROWS)
    with pytest.raises(InputError, match=f"cannot read .*data.csv.{suffix}"):
        read(data[:-12], f"data.csv.{suffix}")


def test_several_files_are_matched_by_name_in_counting_order(tmp_path):
    (tmp_path / "day2.csv").write_text("Spend,Visits\n1.5,2\n")
    (tmp_path / "day3.csv").write_text("Spend,Visits\n")
    (tmp_path / "day10.csv").write_text("visits;spend\n4;3,5\n")
    for path in (tmp_path, tmp_path / "day*.csv", [tmp_path / "day2.csv", tmp_path / "day10.csv"]):
        assert_array_equal(rows_of(open_source(path, ReadOptions())), [[1.5, 2], [3.5, 4]])
    (tmp_path / "day11.csv").write_text("spend,age\n1,2\n")
    with pytest.raises(InputError, match=r'"Visits" is missing from .*day11.csv'):
        open_source(tmp_path, ReadOptions())
    assert open_source(tmp_path, ReadOptions(columns=["spend"])).n_rows == 3


def test_excel(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet("Sales")
    for row in (
        ["Report"],
        [],
        ["id", "zip", "x", "y"],
        [1, "01067", 0.1, 2],
        [2, "10115", "2.5", "#N/A"],
    ):
        sheet.append(row)
    path = tmp_path / "book.xlsx"
    book.save(path)
    source = open_source(path, ReadOptions(keep=["zip"]))
    assert_array_equal(rows_of(source), [[0.1, 2], [2.5, np.nan]])
    assert kept_of(source) == {"zip": ["01067", "10115"], "id": [1, 2]}

    other = book.create_sheet("Costs")
    for row in (["z"], [1.234], ["1,234"]):
        other.append(row)
    book.save(path)
    for options, message in [
        ({}, "sheet="),
        ({"sheet": "Tax"}, "no sheet"),
        ({"sheet": "Costs"}, "decimal="),
        ({"sep": ";"}, "sep= does not apply to Excel"),
    ]:
        with pytest.raises(InputError, match=message):
            open_source(path, ReadOptions(**options))
    source = open_source(path, ReadOptions(sheet="costs", decimal=","))
    assert_array_equal(rows_of(source), [[1.234], [1.234]])


def test_an_index_that_restarts_and_padded_codes_are_left_out(read):
    text = ",zip,x\n0,01067,5\n1,10115,2\n0,80331,7\n"
    assert (read(text).columns, read(text).guessed) == (("x",), ("column0", "zip"))
    assert rows_of(read(text, columns=["zip"]))[0] == 1067


def test_vectors_written_as_text_are_named(read):
    with pytest.raises(InputError, match="vectors written as text"):
        read('id,embedding\n1,"[0.1, 0.2]"\n2,"[-1e-3, 4]"\n')


def test_a_decimal_mark_that_is_in_doubt_far_down(read):
    text = "a;b\n" + "345;6\n" * 20_000
    with pytest.raises(InputError, match=r"could be 1\.234 or 1234"):
        read(text + "1.234;5\n")
    assert rows_of(read(text + "1.234;5\n", decimal=","))[-1, 0] == 1234
    assert rows_of(read(text + "1.234;5\n2.5;5\n"))[-2, 0] == 1.234


@pytest.mark.parametrize(
    ("encoding", "towns"),
    [
        ("cp1254", "İzmir Şanlıurfa Muğla Diyarbakır Eskişehir"),
        ("cp1250", "Łódź Gdańsk Wrocław Białystok Poznań"),
        ("cp1251", "Москва Казань Самара Новосибирск Пермь"),
        ("gbk", "北京 上海 广州 深圳 成都"),
        ("shift_jis", "東京 大阪 さいたま 札幌 名古屋"),
    ],
)
def test_other_encodings_are_found_and_reported(read, encoding, towns):
    text = "town,x\n" + "".join(f"{town},{x}\n" for x, town in enumerate(towns.split()))
    with pytest.warns(UserWarning, match="with encoding="):
        assert kept_of(read(text.encode(encoding), keep=["town"]))["town"] == towns.split()
