"""The table reader on variants of format, encoding and structure, and on invalid files."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wsnsim.errors import InputError
from wsnsim.network.edges import Edges
from wsnsim.readers import text as text_reader
from wsnsim.readers.formats.objects import read_objects
from wsnsim.readers.formats.positions import read_positions
from wsnsim.readers.position_options import PositionsFile
from wsnsim.readers.table_options import TableFile
from wsnsim.readers.tables import table as table_module
from wsnsim.readers.tables.numbers import read_column
from wsnsim.readers.tables.reader import read_table
from wsnsim.scenario import Document

CLEAN = "id,x,y\nsüd,1.5,-2.25\n007,3,1200.5\nNA,0.125,4\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
FRAME = pd.DataFrame({"id": ["süd", "007", "NA"], "x": [1.5, 3, 0.125], "y": [-2.25, 1200.5, 4]})
EXPECTED = [("007", [3, 1200.5]), ("NA", [0.125, 4]), ("süd", [1.5, -2.25])]


@pytest.fixture(scope="module")
def write_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("readers") / "table.csv"

    def write_content(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


def serialize_with(write, *arguments, **keys):
    write(buffer := io.BytesIO(), *arguments, **keys)
    return buffer.getvalue()


def build_workbook(**sheets):
    with pd.ExcelWriter(buffer := io.BytesIO(), engine="openpyxl") as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False)
    return buffer.getvalue()


def read_edges(file):
    return Edges(path=file.path, header=file.header).read_links()[:2]


def read_points_by_id(path, **keys):
    ids, points, _ = read_positions(Document({"path": path, **keys}).validate(PositionsFile))
    return list(zip(ids.tolist(), points.tolist(), strict=True))


VARIANTS = {
    "clean": CLEAN,
    "no header": CLEAN.partition("\n")[2],
    "tabs": CLEAN.replace(",", "\t"),
    "runs of tabs": CLEAN.replace(",", "\t").replace("NA\t", "NA\t\t"),
    "spaces": CLEAN.replace(",", "   "),
    "decimal commas": SEMICOLONS,
    "spaces and decimal commas": SEMICOLONS.replace(";", " "),
    "stray spaces": CLEAN.replace(",", " , "),
    "quotes": CLEAN.replace("süd,1.5", '"süd","1,5"').replace("id,x", '"id","x"'),
    "minus sign": CLEAN.replace("-", "−"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "titles": "Site survey,,\nFloor,3\n\n" + CLEAN,
    "title as wide as the table": "Survey of motes\n" + CLEAN.replace(",", " "),
    "separator hint": "sep=;\n" + SEMICOLONS,
    "commented header": "# a note\n# " + CLEAN,
    "other names": CLEAN.replace("id,x,y", "Node ID,X (m),Y (m)"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308"),
    "units": CLEAN.replace("y\n", "y\n,m,m\n"),
    "dashes for units": CLEAN.replace("y\n", "y\n-,-,-\n"),
    "comments": CLEAN.replace("NA", '# moved, "twice\nNA'),
    "a title with numbers": "Floor,3,2024\n" + CLEAN,
    "ids last": FRAME[["x", "y", "id"]].to_csv(index=False, header=["x", "y", "Mote no."]),
    "groups above the names": ",Position,\n" + CLEAN,
    "totals": CLEAN + "Total,4.625,1202.25\n",
    "pandas index": FRAME.to_csv(),
    "pandas index as ids": FRAME.set_index("id").rename_axis(None).to_csv(),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "thousands points": SEMICOLONS.replace("1200", "1.200"),
    "thousands spaces": SEMICOLONS.replace("1200", "1\xa0200"),
    "quotes after spaces": CLEAN.replace("007,3", '"007", "3"'),
    "quotes among spaces": CLEAN.replace(",", " ").replace("NA", '"NA"'),
    "note of two lines": 'id,x,y,note\nsüd,1.5,-2.25,"a,\n\n#b"\n007,3,1200.5,5" pipe\nNA,.125,4,\n',
    "concatenated files": CLEAN.replace("NA", "id,x,y\nNA"),
    "concatenated files with other line endings": CLEAN.replace("NA", "id,x,y\r\nNA"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "matlab comments": "% a note\n% " + CLEAN,
    "markdown": "|" + CLEAN.replace(",", "|").replace("y\n", "y\n---|--:|---\n").replace("\n", "|\n|"),
    "footnotes": CLEAN + "\nSource: a survey,,\n(3 rows)\n",
    "joined words": CLEAN.replace("id,x,y", "NodeId,LocationX,LocationY"),
    "another z": FRAME.assign(accel_z=9.8).to_csv(index=False),
    "parquet": serialize_with(FRAME.to_parquet),
    "npy": serialize_with(np.save, FRAME.to_records(index=False, column_dtypes={"id": "U3"})),
    "excel": serialize_with(FRAME.to_excel, startrow=2, startcol=1, index=False, engine="openpyxl"),
    "concatenated sheets": build_workbook(both=pd.concat([FRAME[:1], FRAME.columns.to_frame().T, FRAME[1:]])),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_format_variants_give_the_same_positions(write_table, variant):
    assert read_points_by_id(write_table(VARIANTS[variant])) == EXPECTED


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (CLEAN.encode("cp850"), {"encoding": "cp850"}),
        (CLEAN.encode("utf-16-le"), {"encoding": "utf-16-le"}),
        (CLEAN.replace(",", ":"), {"separator": ":"}),
        ("1,2,3\n#" + CLEAN, {"header": 2}),
        (CLEAN.replace("id,x,y", "a,b,c"), {"names": ["id", "x", "y"]}),
        (CLEAN.replace("id,x,y", "a,b,c"), {"id": "a", "columns": ["b", 3]}),
        (CLEAN + "From a survey\n", {"skip": 5}),
        (CLEAN + "cut,1\n", {"ragged": "skip"}),
        (CLEAN + "far,1,99999\n", {"where": {"y": {"max": 2000}}}),
        (CLEAN + "far,?,?\n", {"where": {"id": {"exclude": "FAR"}}}),
        (CLEAN + "7,1,1\n", {"where": {"id": {"exclude": 7}}}),
        (build_workbook(old=FRAME[:1], New=FRAME), {"sheet": "new"}),
        (build_workbook(old=FRAME[:1], new=FRAME), {"sheet": 2}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_options_override_detection(write_table, content, keys):
    assert read_points_by_id(write_table(content), **keys) == EXPECTED


@pytest.mark.parametrize(
    ("content", "keys", "numbers"),
    [
        ("a;1.200\nb;3", {"decimal": "comma"}, [1200, 3]),
        ("a;1.200\nb;3", {"decimal": "point"}, [1.2, 3]),
        ("a;1,200\nb;3", {}, [1.2, 3]),
        ("a 1.200\nb 3", {}, [1.2, 3]),
        ("a\t1,200\nb\t3,000,000", {}, [1200, 3e6]),
        ("a,-9999.0\nb,MM\nc,nan\nd,2", {"missing": [-9999, "mm"]}, [np.nan] * 3 + [2]),
        ('a,"1,200",0.5\nb,15,2', {}, [1200, 15]),
        ('a,"1,500","1,234.5"\nb,0.25,2', {}, [1500, 0.25]),
        ("a;1.200;0,5\nb;15;2", {}, [1200, 15]),
        ("a,20.5%\nb,\nc,7 %", {}, [20.5, np.nan, 7]),
        ("a;-2,5 °C\nb;3 °C", {}, [-2.5, 3]),
        ("#1,5\n#2,6", {"comments": False}, [5, 6]),
        ("a,1\nb,2\nTotal,3", {"skip": []}, [1, 2, 3]),
        (serialize_with(np.save, np.float32([[0, -99.9], [1, 2]])), {"missing": -99.9}, [np.nan, 2]),
    ],
)
def test_numbers_and_missing_values_are_parsed(write_table, content, keys, numbers):
    table = read_table(Document({"path": write_table(content), **keys}).validate(TableFile))
    np.testing.assert_equal(read_column(table, 1, allow_missing=True), numbers)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("5 6\n7 8\n", [(0, [5, 6]), (1, [7, 8])]),
        ("10 5 6\n9 7 8\n", [(9, [7, 8]), (10, [5, 6])]),
        ("0.5 5 6\n9 7 8\n", [(0, [0.5, 5, 6]), (1, [9, 7, 8])]),
        ("z,y,x\n1,2,3\n", [(0, [3, 2, 1])]),
        ("5, 6\n7, 8\n", [(0, [5, 6]), (1, [7, 8])]),
        ("id,x,y\n2.0,5,6\n1.0,7,8\n", [(1, [7, 8]), (2, [5, 6])]),
        ("id,x,y\n1.0,5,6\n1,7,8\n", [("1", [7, 8]), ("1.0", [5, 6])]),
        ("id;lat;lon\n1;48.137;11.575°\n", [(1, [48.137, 11.575])]),
        ("pos_x,pos_y,pos_z,accel_z\n1,2,3,4\n", [(0, [1, 2, 3])]),
        ("lat,lon,x,y\n48.5,11.5,7,8\n47.5,11.5,5,6\n", [(0, [7, 8]), (1, [5, 6])]),
        ("a 1 2 3\n", [("a", [1, 2, 3])]),
    ],
)
def test_position_columns_are_detected(write_table, content, expected):
    assert read_points_by_id(write_table(content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("id,x,y\n", ":1: no rows follow"),
        ("id,x,y\n1,2,3\n\n2,abc,3\n", ":4: x is 'abc'"),
        ("1,NA,NA\n2,2,3\n3,2,3\n", ":1: column 2 is 'NA'"),
        ("1 2\n2 2 3\n3 2 3\n", ":1: has 2 cells"),
        ("id,x,y\n1,2,5,3,5\n2,2,5,3,5\n", ":2: has 5 cells.*decimal mark"),
        ("a,b\n1,2,5\n2,2,5\n", ":2: has 3 cells"),
        ("a,,\nb,2,5\nc,2,5\n", ":1: column 2 is empty"),
        ('id,x,y\n"a,2,5\nc,2,5\nd,2,5\n', ":2: .*quoted cell"),
        ('id,x,y\n"a\nb",2,5\nc,2\nd,2,5\ne,2,5\n', ":4: has 2 cells"),
        ("id,x,y\na,err,err\nb,2,5\nc,2,5\n", ":2: x is 'err'"),
        ("0,1\n0.5,2\n1.5,3\n", ":1: .*set header"),
        ("x,y\n1,2\n#DIV/0!,3\n", ":3: x is '#DIV/0!'"),
        ("id,x,y\na,1,2\n#7,3,4\n", ":3: .*set comments"),
        ("id,x,y\na,1,2\nmean,3,4\n", ":3: 'mean' may be an id"),
        ("id,x,y\n1,1,2\n#REF!,3,4\n", ":3: id is #REF!, a formula"),
        ("id,lat,lon\n1,91,3\n", ":2: lat is 91"),
        (build_workbook(a=FRAME, b=FRAME), "set sheet to one of a, b"),
        (serialize_with(np.save, np.zeros((2, 2, 2))), "has the shape"),
        (serialize_with(np.save, np.array([{}])), "not an NPY array"),
        (serialize_with(FRAME.to_parquet)[:-5], "not a valid Parquet"),
        ("id,x,y\n,2,3\n", ":2: id is empty"),
        ("1 2 3\n1 4 5\n", ":2: id 1 is also on line 1"),
        ("1.0 2 3\n2.0 4 5\n", "ids or coordinates"),
        ("id,a,b\n1,2,3\n", "columns named x and y"),
        ('id,x,y\n1,"1,200",3\n', ":2: .*thousands"),
        ("id;x;y\n1;1.200;3,5\n", ":2: .*thousands"),
        ("x\ty\n1.200\t3\n950\t4\n", ":2: .*thousands"),
        ("x,y\n20°C,3\n70°F,4\n", ":2: x is '20°C'"),
        ("id,node_id,x,y\n1,2,0,0\n2,1,5,5\n", "id or node_id; set id"),
        (b"id,x,y\n\x81,1,2\n", "not text in UTF-8"),
        (b"PK\x03\x04\x00\x00\x00\x81\x8d", "not text"),
        (gzip.compress(CLEAN.encode())[:-9], "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_error_names_line_and_reason(write_table, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_points_by_id(write_table(content))


def test_size_limit_applies_to_decompressed_content(write_table, monkeypatch):
    monkeypatch.setattr(text_reader, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="larger than the limit"):
        read_points_by_id(write_table(gzip.compress(b"1 2\n" * 1000)))


@pytest.mark.parametrize(
    ("content", "endpoints"),
    [
        ("a b\nb c\n", "a b b c"),
        ("From,To\na,b\n", "a b"),
        ("weight,target,source\n1,b,a\n", "a b"),
        ("u v\n1 2\n2 3\n", "1 2 2 3"),
        ("sink 1\n1 2\n2 3\n", "sink 1 1 2 2 3"),
        ("sink hub\nhub 2\n2 3\n3 4\n", "sink hub hub 2 2 3 3 4"),
        ("a b\n1 2\n2 3\n3 4\n4 a\n", "a b 1 2 2 3 3 4 4 a"),
        ("u,v\na,b\nb,c\n", "a b b c"),
        ("u,v\nv,w\n", "u v v w"),
        ("one,other,weight\na,b,1\n", "a b"),
        (",source,target\n0,a,b\n", "a b"),
        ("1.00e+00 2.00e+00\n2.00e+00 1.20e+01\n", "1 2 2 12"),
        ("a u\nu v\na b\n", "a u u v a b"),
        ("0 1 {'weight': 3}\n", "0 1"),
        ("1 -> 2\n2 -> 3\n", "1 2 2 3"),
        ("% sym unweighted\n% 2 3 3\n1 2\n2 3\n", "1 2 2 3"),
        ("0 1 {}\n1 2 {}\n", "0 1 1 2"),
    ],
)
def test_first_link_is_not_mistaken_for_a_header(write_table, content, endpoints):
    ids, pairs = read_edges(TableFile(path=write_table(content)))
    assert list(map(str, ids[pairs.ravel()])) == endpoints.split()


@pytest.mark.parametrize(
    "content",
    ["link,a,b\n1,5,6\n2,6,7\n", "0,1,1\n1,0,0\n1,0,0\n", "2024-01-01,1,2\n2024-01-02,2,3\n"],
)
def test_three_columns_without_a_weight_are_ambiguous(write_table, content):
    with pytest.raises(InputError, match="any two of the three columns"):
        read_edges(TableFile(path=write_table(content)))


@pytest.mark.parametrize("text", ["°C", "€", "–", "é", "µg/m³"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_encoding_is_detected_in_short_files(write_table, text, encoding):
    assert read_points_by_id(write_table(f"{text},1,2\n".encode(encoding))) == [(text, [1, 2])]


def test_isolated_first_link_requires_the_header_option(write_table):
    path = write_table("left,right\na,b\nb,c\n")
    with pytest.raises(InputError, match=r":1: .*set header"):
        read_edges(TableFile(path=path))
    assert [len(read_edges(TableFile(path=path, header=header))[1]) for header in (True, False)] == [2, 3]


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
@pytest.mark.parametrize("variant", ["clean", "parquet", "npy", "excel"])
def test_limits_apply_to_every_format(write_table, monkeypatch, limit, variant):
    monkeypatch.setattr(table_module, limit, 2)
    with pytest.raises(InputError, match="exceed the limit of 2"):
        read_points_by_id(write_table(VARIANTS[variant]))


IRIS = pd.DataFrame({"name": ["p", "q", "r"], "a": [1, 2.5, 3], "b": [4, 5, 6], "class": [7, 9, 7]})


@pytest.mark.parametrize(
    "content",
    [IRIS.to_csv(), serialize_with(IRIS.iloc[[0, 1, 2]].to_parquet), build_workbook(iris=IRIS)],
    ids=["csv", "parquet", "excel"],
)
def test_features_exclude_ids_labels_and_the_index(write_table, content):
    values, names, truth, _ = read_objects(TableFile(path=write_table(content)))
    assert (values.tolist(), names) == ([[1, 4], [2.5, 5], [3, 6]], ("a", "b"))
    assert truth.tolist() == [7, 9, 7]


@pytest.mark.parametrize("labels", ["x\ny\nx\n", "species\nx\ny\nx\n", "label,name\nx,r\nx,p\ny,q\nz,s\n"])
def test_labels_are_read_from_truth_file(write_table, tmp_path, labels):
    (labels_path := tmp_path / "labels.txt").write_text(labels)
    file = TableFile(path=write_table(IRIS.to_csv()))
    assert read_objects(file, truth_file=TableFile(path=labels_path)).truth.tolist() == ["x", "y", "x"]
    labels_path.write_text("1\n2\n1\n2\n")
    with pytest.raises(InputError, match="4 labels for 3 objects"):
        read_objects(file, truth_file=TableFile(path=labels_path))


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    st.dictionaries(
        st.integers(-999, 10**12),
        st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2),
        min_size=1,
    ),
    st.sampled_from(",;\t| "),
    st.booleans(),
)
def test_positions_round_trip_exactly(write_table, points, separator, header):
    rows = [["id", "x", "y"]] * header + [[name, *point] for name, point in points.items()]
    content = "\n".join(separator.join(map(str, row)) for row in rows)
    assert read_points_by_id(write_table(content)) == sorted(points.items())


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text('012.,; \t\n\n"#xy-e') | st.binary())
def test_any_content_is_parsed_or_raises_input_error(write_table, content):
    path = write_table(content)
    try:
        ids, points, _ = read_positions(PositionsFile(path=path))
    except InputError as error:
        message = str(error)
    else:
        message = None
        assert len(set(ids)) == len(points)
        assert np.isfinite(points).all()
    assert message is None or message.startswith(str(path))


def test_features_may_be_named_by_numbers(write_table):
    values, names, *_ = read_objects(TableFile(path=write_table("400,410,class\n1.5,2,a\n3,4,b\n")))
    assert (values.tolist(), names) == ([[1.5, 2], [3, 4]], ("400", "410"))
    with pytest.raises(InputError, match="may number the columns"):
        read_objects(TableFile(path=write_table("0,1,2,3,4\n0,0,5,13,9\n")))


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize("separator", ",; ")
@pytest.mark.parametrize(("complete_count", "ragged_count"), [(1, 1), (2, 1), (2, 2), (4, 1)])
def test_ragged_rows_are_reported_in_a_short_table(write_table, complete_count, ragged_count, separator, header):
    rows = [f"{n},1" for n in range(complete_count)] + [f"{complete_count + n},2,3" for n in range(ragged_count)]
    path = write_table("\n".join(["id,t", *rows, ""]).replace(",", separator))
    with pytest.raises(InputError, match=f":{complete_count + 2}: has 3 cells where the table has 2"):
        read_table(TableFile(path=path, header=header))
    table = read_table(TableFile(path=path, header=header, ragged="skip"))
    assert (table.names, table.get_strings(1).to_pylist()) == (["id", "t"], ["1"] * complete_count)
