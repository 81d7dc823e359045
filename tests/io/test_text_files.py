"""Text tables in the forms that rigs, people and spreadsheets save them."""

import csv

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import decoupled_narx as dn

U, Y = [1.5, -2.25, 1234.5], [0.5, 4.0, -6.125]
CLEAN = "force,pos µm\n1.5,0.5\n-2.25,4\n1234.5,-6.125\n"
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, inputs="force", outputs="pos µm", **options):
        path = tmp_path / "run.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return dn.read_record(path, inputs, outputs, **options)

    return read


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", ",\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": 'force  "pos µm"\n' + BODY.replace(",", "   "),
    "decimal commas": GERMAN,
    "grouped digits": GERMAN.replace("1234", "1.234"),
    "quoted": '"force","pos µm"\n"1,5","0,5"\n"-2,25","4"\n"1234,5","-6,125"\n',
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "titles": "Rig 4, second day\nSample rate,1000\n\n" + CLEAN,
    "comments": f"# rig 4\n{HEADER}\n" + BODY.replace("\n", "\n# checked, 2\n", 1),
    "commented header": "# " + CLEAN,
    "units row": f"{HEADER}\nN,µm\n{BODY}",
    "no units": f"{HEADER}\n-,-\n{BODY}",
    "title and units": f"Rig,west\n{HEADER}\n[N],[µm]\n{BODY}",
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "no last line end": CLEAN.strip(),
    "other spellings": CLEAN.replace("-2.25", "−0.225D+01"),
}


@pytest.mark.parametrize("keys", [("force", "pos µm"), (0, 1)])
@pytest.mark.parametrize("form", FORMS)
def test_forms_give_the_clean_record(read, form, keys):
    record = read(FORMS[form], *keys)
    assert (record.u.tolist(), record.y.tolist()) == (U, Y)
    assert record.input_names + record.output_names == ("force", "pos µm")


def test_names_are_found_loosely_and_kept_as_asked(read):
    record = read(" FORCE [N] , Pos  µM\n" + BODY)
    assert record.y.tolist() == Y
    assert record.input_names + record.output_names == ("force", "pos µm")


def test_without_a_header_names_are_the_defaults(read):
    record = read("Rig 4 on Monday\n" + BODY.replace(",", " "), None, ["1", 0])
    assert (record.u, record.output_names) == (None, ("y1", "y2"))
    assert record.y.T.tolist() == [Y, U]


def test_one_column_with_decimal_commas(read):
    assert read("level\n1,5\n2,25\n3\n", None, 0).y.tolist() == [1.5, 2.25, 3]


def test_numbered_channels_are_a_header(read):
    assert read("x,1\n" + BODY, 0, 1).y.tolist() == Y


def test_empty_cells_are_missing_samples(read):
    record = read(f"{HEADER}\n,1\n2,\n#N/A,3\n4,5\n6,NaN\n7,8\n")
    assert_array_equal(record.u, [np.nan, 2, np.nan, 4, 6, 7])
    assert_array_equal(record.y, [1, np.nan, 3, 5, np.nan, 8])


def test_an_empty_row_is_a_missing_sample_but_a_blank_line_is_none(read):
    assert_array_equal(read(CLEAN + "\n1,2\n\n").y, [*Y, 2])
    assert_array_equal(read(CLEAN + ",\n1,2\n,\n").y, [*Y, np.nan, 2])
    assert_array_equal(read("y\n1\n2\n\n4\n5\n\n", None, "y").y, [1, 2, np.nan, 4, 5])


@pytest.mark.parametrize(
    "note", ['5" pipe', '"', '"open', '"a, 7"', ' "a, ""7"", b" ', '"two\nlines, 3"', "it's"]
)
@pytest.mark.parametrize("order", ["u,note,y", "u,y,note", "note,u,y"])
@pytest.mark.parametrize("places", [(2, 3), (2, 4)])
def test_quotes_in_a_note_move_no_sample(read, note, order, places):
    rows = [{"u": k, "y": 2 * k, "note": note if k in places else "ok"} for k in range(8)]
    lines = [",".join(str(row[name]) for name in order.split(",")) for row in rows]
    assert read("\n".join([order, *lines]), "u", "y").y.tolist() == list(range(0, 16, 2))


@pytest.mark.parametrize("keys", [("u", "y"), (1, 2)])
@pytest.mark.parametrize(
    "between", ["# pause", "Pump on", "t,u,y\ns,1,1", ",,\nRun,2\nt,u,y\n,,", "Part,2", "%1,2,3"]
)
def test_text_between_samples_is_skipped(read, keys, between):
    text = f"Run,1\nt,u,y\ns,1,1\n0,5,6\n1,7,8\n{between}\n2,9,10\n3,11,12\n"
    assert read(text, *keys, time=False).y.tolist() == [6, 8, 10, 12]


def test_a_skipped_row_with_a_number_is_told(read, caplog):
    read("t,u,y\ns,N,m\n0,5,6\n# checked\n1,7,8\n", "u", "y")
    assert not caplog.text
    read("t,u,y\ns,1,1\n0,5,6\n#1,0,0\n1,7,8\n", "u", "y")
    assert "row 2, 4" in caplog.text


@pytest.mark.parametrize("units", ["s,1,1", "s,1,V", "-,1,1", "ms,10,100", "Sekunden,1,1", "1,1,V"])
def test_units_may_be_numbers(read, units):
    assert read(f"t,u,y\n{units}\n0,5,6\n1,7,8\n", "u", "y").y.tolist() == [6, 8]


@pytest.mark.parametrize(
    "head", ["x,u,y\nOVER,1,2", "u,x,y\n1,OVER,2", "x,y,u\nOVER,2,1", "u,y,x\n1,2,-"]
)
def test_a_word_in_another_column_loses_no_first_sample(read, head):
    assert read(f"{head}\n3,3,3\n4,4,4\n", "u", "y").y.tolist() == [2, 3, 4]


def test_a_label_in_the_time_column_is_refused(read, caplog):
    text = "t,u,y\nGain,2,5\n0,5,6\n1,7,8\n"
    with pytest.raises(ValueError, match=r"row 2, column 't': 'Gain' is not a time.*rows="):
        read(text, "u", "y")
    assert "read as samples despite a first word: row 2" in caplog.text
    assert read(text, "u", "y", rows=(1, None)).y.tolist() == [6, 8]


def test_an_unquoted_separator_in_a_note_shifts_no_signal(read):
    with pytest.raises(ValueError, match="row 3 has more than 4"):
        read("u,note,y,state\n0,a,0,ok\n1,gain, 7,2,ok\n2,a,4,ok\n3,a,6,ok\n", "u", "y")
    assert read("u,y,note\n0,0,a\n1,2,b, c\n2,4,a\n", "u", "y").y.tolist() == [0, 2, 4]


@pytest.mark.parametrize("text", ["\n\nu,y,note\n1,2,a\n", 'u,y,note\n1,2,"a\n\nb"\n'])
def test_rows_are_numbered_as_in_an_editor(read, text):
    with pytest.raises(ValueError, match="row 5, column 'y'"):
        read(text + "3,oops,a\n5,6,a\n7,8,a\n", "u", "y")


@pytest.mark.parametrize("other", ["t,y,u", "t,u,y\ns,kN,m"])
def test_a_block_with_another_head_is_refused(read, other):
    with pytest.raises(ValueError, match="is not a finite number"):
        read(f"t,u,y\ns,N,m\n0,5,6\n1,7,8\n{other}\n2,9,10\n3,11,12\n", "u", "y")


def test_a_long_preamble_that_repeats_the_names(read):
    preamble = "".join(f"Setting {k}: {k}\n" for k in range(40)) + "Channel,u,y\nGain,2,5\n"
    record = read(preamble + "fs = 4\ntime,u,y\n0,5,6\n0.25,7,8\n0.75,9,10\n", "u", "y", rate="fs")
    assert_array_equal(record.y, [6, 8, np.nan, 10])


@pytest.mark.parametrize(
    "head",
    [
        "t [min],u [N],y [°C]",
        "Time (min),u (N),y (°C)",
        "time_min,u[N],y(°C)",
        "t,u,y\nmin,N,°C",
        "t,u,y\nclock,load cell,probe\n[min],[N],[°C]",
        '"t\n[min]","u\n[N]","y\n[°C]"',
    ],
)
def test_units_come_from_the_head(read, head):
    record = read(f"{head}\n0,5,6\n2,7,8\n", "u", "y")
    assert (record.units, record.dt, record.time_unit) == ({"u": "N", "y": "°C"}, 2, "min")
    record = read(f"{head}\n0,5,6\n2,7,8\n", "u", "y", units={"u": "kN", "y": ""}, time_unit="h")
    assert (record.units, record.dt, record.time_unit) == ({"u": "kN"}, 2, "h")


def test_other_brackets_are_no_units(read):
    record = read("t,u(t),y (raw),x[0]\n0,5,6,1\n2,7,8,1\n", [1, 3], 2)
    assert (record.units, record.time_unit) == ({}, None)


def test_written_units_read_back(tmp_path):
    dn.write_csv(tmp_path / "a.csv", {"time [s]": [0, 0.5, 1], "force [N]": U})
    found = dn.read_inputs(tmp_path / "a.csv", "force")
    assert (found.names, found.units) == (("force",), {"force": "N"})
    assert (found.dt, found.time_unit) == (0.5, "s")


@pytest.mark.parametrize("saved", ["cp1252", "utf-16"])
def test_a_given_encoding_is_obeyed(read, saved):
    with pytest.raises(ValueError, match="not in 'utf-8'"):
        read(CLEAN.encode(saved), 0, 1, encoding="utf-8")
    assert read(CLEAN.encode(saved), encoding=saved).y.tolist() == Y


def test_a_rate_in_the_first_row_and_a_range_of_rows(read):
    record = read('"u","y","fs",\n1,2,50,\n3,4,,\n5,6,,\nend\n', "u", "y", rate="fs", rows=(1, 3))
    assert (record.y.tolist(), record.dt) == ([4, 6], 0.02)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("Rig\n\n" + CLEAN + "1,oops\n", {}, "run.csv: row 7, column 'pos µm': 'oops'"),
        (f"{HEADER}\n1.5,oops\n{BODY}", {}, "row 2, column 'pos µm': 'oops'"),
        (CLEAN + "########,1\n" + BODY, {}, "row 5, column 'force'"),
        (CLEAN + "inf,1\n", {}, "row 5, column 'force'"),
        (CLEAN + "Total,12\n", {"inputs": None}, "row 5, .*'Total'"),
        (CLEAN + "ERR,ERR\n" + BODY, {}, "row 5, column 'force': 'ERR'"),
        (f"{HEADER}\noops,1.5\n{BODY}", {}, "row 2, column 'force': 'oops'"),
        (CLEAN, {"inputs": "froce"}, "no column 'froce'.*'force', 'pos µm'"),
        (CLEAN, {"inputs": 2}, "no column 2"),
        (CLEAN, {"outputs": None}, "which columns are the outputs"),
        (BODY, {}, "no header.*0 to 1"),
        ("force,force\n" + BODY, {}, "fits several columns"),
        (CLEAN + "1,5,2,5\n" + BODY, {}, "row 5 has more than 2"),
        (CLEAN.replace(".", ","), {}, "fewer names"),
        ("a b\n1 2\n3\n4 5\n", {}, "row 3 has 1 cell"),
        ("a\tb\n1,234\t1\n2,500\t2\n", {}, "decimal mark is unclear"),
        (CLEAN, {"rows": (0, 4)}, "within the 3 row"),
        (CLEAN, {"rows": slice(0, 3, 2)}, "without a step"),
        (CLEAN, {"dt": "force"}, "must hold one number"),
        (HEADER, {}, "no rows of numbers"),
        ("", {}, "no rows of numbers"),
    ],
)
def test_mistakes_are_named(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


def test_options_settle_what_a_file_leaves_open(read):
    assert read("a\tb\n1,234\t1\n2,500\t2\n", "a", "b", decimal=".").u.tolist() == [1234, 2500]
    assert read("10,20\n" + BODY, "10", "20", header=1).y.tolist() == Y
    assert read("1,5\n2,5\n", None, 0, separator=";").y.tolist() == [1.5, 2.5]
    assert read(f"сила,y\n{BODY}".encode("cp1251"), "сила", "y", encoding="cp1251").u.tolist() == U


@pytest.mark.parametrize("seed", range(60))
def test_random_tables_in_random_forms(read, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rng.integers(3, 700), rng.integers(2, 6)))
    values *= 10.0 ** rng.integers(-9, 9, values.shape[1])
    values[:, 1:][rng.random(values[:, 1:].shape) < 0.1] = np.nan
    names = [f"Größe{j}" for j in range(values.shape[1])]
    separator = str(rng.choice([",", ";", "\t", "  "]))
    decimal = "." if separator == "," else rng.choice([".", ","])
    missing = "NaN" if separator == "  " else rng.choice(["", "NA"])
    rows = [[name.upper() for name in names]] + [["[mm]"] * len(names)] * rng.integers(2)
    rows += [[str(x).replace(".", decimal).replace("nan", missing) for x in row] for row in values]
    trailing = separator * int(rng.integers(2))
    lines = ["Test rig 7", ""] * rng.integers(2) + [separator.join(row) + trailing for row in rows]
    lines.insert(rng.integers(len(lines)), "")
    text = rng.choice(["\n", "\r\n"]).join(lines)
    record = read(text.encode(rng.choice(["utf-8-sig", "utf-16", "cp1252"])), names[1:], names[0])
    assert_array_equal(np.column_stack([record.y, record.u]), values)


NAMES = ["=1+1", "<b>", "a*/b", "x_1 [m/s²]", "-x", "@a", "12", "nan", "#1", "'q", 'a,"b";c']


@pytest.mark.parametrize("names", [NAMES, *([name] for name in NAMES)], ids=str)
def test_written_names_stay_text_and_read_back(tmp_path, names):
    values = np.random.default_rng(0).normal(size=(5, len(names)))
    values[2] = np.nan
    path = tmp_path / "out.csv"
    dn.write_csv(path, dict(zip(names, values.T, strict=True)))
    header = next(csv.reader(path.read_text("utf-8-sig").splitlines()))
    assert not any(cell.startswith(tuple("=+-@")) for cell in header)
    for keys in (names, range(len(names))):
        found = dn.read_inputs(path, keys)
        assert found.names == tuple(names)
        assert_array_equal(found.u.reshape(values.shape), values)


def test_a_refused_write_leaves_the_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("earlier")
    with pytest.raises(ValueError, match="one length"):
        dn.write_csv(path, {"a": [1, 2], "b": [1]})
    assert path.read_text() == "earlier"
