"""One table in the forms that people save, and the files that must be refused."""

import gzip
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ppmle import InputError
from ppmle.cli.files import grid, workbooks
from ppmle.cli.files.reading import read_table
from ppmle.cli.files.settings import MAX_BYTES, FileSettings

INCOME = [1485.17, 250.5, 12034.25, 733.125]
GROUP = ["süd", "nord", "süd", "ost"]
PLAIN = "income,group\n1485.17,süd\n250.5,nord\n12034.25,süd\n733.125,ost\n"
HEADER, ROWS = PLAIN.split("\n", 1)
GERMAN = PLAIN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **settings):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, FileSettings(**settings))

    return read


FORMS = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "semicolons": PLAIN.replace(",", ";"),
    "spaces": PLAIN.replace(",", " , "),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1485", "1.485").replace("12034", "12.034"),
    "thousands spaces": GERMAN.replace("1485", "1\xa0485").replace("12034", "12 034"),
    "thousands commas": PLAIN.replace("1485.17", '"1,485.17"'),
    "currency": GERMAN.replace(";s", " €;s").replace(";n", " €;n").replace(";o", " €;o"),
    "exponents": PLAIN.replace("250.5", "+2.505E+02"),
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": PLAIN.replace("\n", "\r"),
    "split accent": PLAIN.replace("ü", "u\u0308", 1),
    "nul": PLAIN.replace("nord", "nord\0") + "\n" * 100,
    "letter case": f" INCOME ,Group\n{ROWS}",
    "title": f"Survey of 2020\n\n{PLAIN}",
    "padded title": f"Survey,\n,\n{PLAIN},\n,\n",
    "details": f"# Source: lab, east\nYear:,2020\nAuthor,Kim\n\n{PLAIN}",
    "sep line": f"sep=;\n{GERMAN}",
    "fence": f"```csv\n{PLAIN}```\n",
    "group names": f"Values,Details\n{PLAIN}",
    "units": f"{HEADER}\n(EUR),\n{ROWS}",
    "bare units": f"{HEADER}\nEUR,name\n{ROWS}",
    "dashes": f"{HEADER}\n-,\n{ROWS}",
    "blank rows": PLAIN.replace("nord\n", "nord\n\n  \n,\n"),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "margin": "".join(f",{line}\n" for line in PLAIN.splitlines()),
    "total and footnote": f"{PLAIN}14503.045,Total\n\nSource: census\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(form, read):
    table = read(FORMS[form])
    assert table["income"].tolist() == INCOME
    assert table["group"].tolist() == GROUP


@pytest.mark.parametrize(
    "text",
    [
        "x\n1485,17\n250,5\n3\n",
        "Survey\nx\n1.485,17\n250,5\n3\n",
        "Survey, 2020\n\nx\n1485.17\n\n250.5\n3\n\nSee the appendix\n",
        'x\n"1,485.17"\n250.5\n3\n',
        "x\n1,485.17\n250.5\n3\n",
        "Weight, kg;x\n1,5;1485,17\n2,5;250,5\n3,5;3\n",
        "2020,x\n1,1485.17\n2,250.5\n4,3\n",
        ",x\n0,1485.17\n1,250.5\n2,3\n",
    ],
)
def test_commas_inside_numbers_and_headings(text, read):
    assert read(text)["x"].tolist() == [1485.17, 250.5, 3]


def test_numbers_are_read_exactly(read):
    rng = np.random.default_rng(0)
    values = rng.normal(size=2000) * 10.0 ** rng.integers(-300, 300, 2000)
    ids = 2**60 + np.arange(2000)
    table = read("x,id\n" + "".join(f"{x:.17g},{i}\n" for x, i in zip(values, ids)))
    assert table["x"].tolist() == values.tolist()
    assert table["id"].tolist() == ids.tolist()


def test_what_was_left_out_is_said(read):
    table = read(f"Survey\n{PLAIN}\n5,ost\n14508.045,Total\n")
    assert table.notes == [
        "Skipped line 1 ('Survey'), above the data.",
        "Skipped line 9 ('14508.045 | Total'), below the data.",
        "Skipped 1 blank row among the data.",
    ]
    assert table.index.tolist() == [3, 4, 5, 6, 8]


def test_missing_values_and_flags(read):
    table = read("x,pain,seen\nNA,none,TRUE\n1.5,NA,false\n.,mild,True\n2,,FALSE\n")
    np.testing.assert_array_equal(table["x"], [np.nan, 1.5, np.nan, 2])
    assert table["pain"].dropna().tolist() == ["none", "mild"]
    assert table["seen"].tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("text", "cause", "remedy", "values"),
    [
        ("x\n1,234\n2,500\n", "ambiguous: line 2", {"decimal": ","}, [1.234, 2.5]),
        ('x,n\n"1,234",1\n987,2\n', "ambiguous", {"decimal": "."}, [1234, 987]),
        ("x;n\n1.234;1\n2.500;2\n", "ambiguous", {"decimal": ","}, [1234, 2500]),
        ("x\n12.500\n987\n", "ambiguous", {"decimal": ","}, [12500, 987]),
        ("x;day\n1,234;31.12\n2,500;1.1\n", "ambiguous", {"decimal": ","}, [1.234, 2.5]),
        ("x, kg\n1,5\n2,25\n", "one number or two", {"delimiter": ","}, [1, 2]),
        ("x\n1.5\n2.25\n4\n7.75\n", "summary", {"last_line": 4}, [1.5, 2.25, 4]),
        ("g,x\na,1\nb,3\nMean,2\n", "summary", {"last_line": 3}, [1, 3]),
        ("g,x\na,1\nTotal,1\nb,3\n", "total among", {"last_line": 4}, [1, 1, 3]),
        ("x,n\nAa,1\nAA,2\n", "both 'Aa' and", {"as_text": ("X",)}, ["Aa", "AA"]),
        ("x,n\n1,1\n2,2\n3+,4\n", "line 4 has '3\\+'", {"as_text": ("x",)}, ["1", "2", "3+"]),
    ],
)
def test_a_doubt_is_an_error_with_a_remedy(text, cause, remedy, values, read):
    with pytest.raises(InputError, match=cause):
        read(text)["x"]
    assert read(text, **remedy)["x"].tolist() == values


def test_three_decimals_are_settled_by_the_rest_of_the_file(read):
    assert read("x,n\n1.234,1\n2,2\n")["x"].tolist() == [1.234, 2]
    assert read("x;y\n1.234;1,5\n987;2\n")["x"].tolist() == [1234, 987]
    table = read("x\n1.234\n2.500\n")
    assert table["x"].tolist() == [1.234, 2.5]
    assert "If they separate thousands" in table.notes[0]


def test_a_file_without_a_header(read):
    assert read("1.5\n2\n")["x1"].tolist() == [1.5, 2]
    for text in ("0\n1.5\n2\n", "1,5\n2,5\n", "place,2020,2021\na,1,2\nb,4,5\n"):
        with pytest.raises(InputError, match="names or the first row"):
            read(text)
    assert read("0\n1.5\n2\n", header_line=0)["x1"].tolist() == [0, 1.5, 2]
    assert read("0\n1.5\n2\n", header_line=1)["0"].tolist() == [1.5, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (",\n,\n", "empty"),
        ("x,y\n", "no rows"),
        ("y\n1\n2\n", "no column 'x'. The columns are 'y'"),
        ("x,x\n1,2\n3,4\n", "could mean"),
        ("x\nabout 3\n1\n2\n", "line 2 has 'about 3'"),
        ("x\n1\n2\noops\n", "line 4 has 'oops'"),
        ("x,g\nsmall,a\n1,a\n2,b\n", "line 2 has 'small'"),
        ("x\n<0.5\n<0.5\n2\n", "line 2 has '<0.5'"),
        ("x\n12%\n15%\n", "line 2 has '12%'"),
        ("x\n$1\n€2\n$4\n", "line 3 has '€2'"),
        ("x\n1\n#DIV/0!\n2\n", "line 3"),
        ("x;y\n1,5;1\n2.5;2\n3,5;4\n", "line 3 has '2.5'"),
        ("x,y\n1,2\n1,234,5\n3,4\n", "Line 3 .* has 3 field"),
        ("x,y\n1,2\n3,4\n5", "Line 4 .* has 1 field"),
        ('x,y\n1,"a\n2,b\n3,c\n', "Line 2 cannot be read"),
        ("x,y\n1,2\nx,y\n3,4\n", "line 3 has 'x'"),
        (gzip.compress(PLAIN.encode(), mtime=0), "does not seem to be text"),
        (b"PK\x03\x04 cut short", "not a readable xlsx"),
        (b"PAR1\x15 cut short", "not a readable Parquet"),
    ],
)
def test_bad_files_name_their_cause(content, cause, read):
    with pytest.raises(InputError, match=cause):
        read(content)["x"]


def test_a_bad_column_stops_only_its_users(read):
    table = read("x,y\n1,2\n3,4\n5,oops\n")
    assert table["x"].tolist() == [1, 3, 5]
    for use in (lambda: table.y, lambda: table[["x", "Y"]]):
        with pytest.raises(InputError, match="line 4"):
            use()


def test_a_table_works_as_a_data_frame(read):
    table = read(PLAIN.replace("income", "Net Income"))
    assert table.dropna().copy()["net_income"].tolist() == INCOME
    assert table.groupby("group")["Net Income"].size().tolist() == [1, 1, 2]
    assert table.assign(one=1).describe()["one"]["count"] == 4
    assert table.get("age") is None


@pytest.mark.parametrize("name", ["größe", "año", "Preis €", "Fläche m²"])
def test_one_accent_in_a_windows_file(name, read):
    assert read(f"{name}\r\n1,5\r\n2\r\n".encode("cp1252"))[name].tolist() == [1.5, 2]


def test_a_named_encoding(read):
    content = "długość;n\n1,5;1\n".encode("cp1250")
    assert read(content, encoding="cp1250")["Długość"].tolist() == [1.5]
    for wrong in ("utf-8", "nonsense", "hex"):
        with pytest.raises(InputError, match="cannot be read as"):
            read(content, encoding=wrong)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save(path)
    return path


def test_workbooks(tmp_path):
    rows = [["Survey"], [], [None, "Income", "typed"], [None, 1.234, "1,5"], [None, 987, "2"]]
    path = workbook(tmp_path / "a.xlsx", notes=[["Read me"]], data=rows)
    table = read_table(path)
    assert table["income"].to_dict() == {4: 1.234, 5: 987}
    assert table["typed"].tolist() == [1.5, 2]
    path = workbook(tmp_path / "b.xlsx", old=rows, new=[["x"], [1], ["#REF!"], [2]])
    with pytest.raises(InputError, match="Choose one with --sheet"):
        read_table(path)
    with pytest.raises(InputError, match="line 3 has '#REF!'"):
        read_table(path, FileSettings(sheet="New"))["x"]
    with pytest.raises(InputError, match="no sheet 'other'"):
        read_table(path, FileSettings(sheet="other"))


def test_parquet(tmp_path):
    exact = [Decimal(str(value)) for value in INCOME]
    frame = pd.DataFrame({"Income ": INCOME, "group": GROUP, "exact": exact}, [5, 5, 9, 1])
    frame.to_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    assert list(table) == ["Income", "group", "exact"]
    assert table["income"].tolist() == table["exact"].tolist() == INCOME
    assert table["group"].tolist() == GROUP


def test_limits(tmp_path, monkeypatch, read):
    with open(tmp_path / "big.csv", "wb") as stream:
        stream.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than 500,000,000 bytes"):
        read_table(tmp_path / "big.csv")
    with pytest.raises(InputError, match="5,001 columns"):
        read("x," * 5000 + "x\n" + "1," * 5000 + "1\n")
    monkeypatch.setattr(workbooks, "MAX_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 20_000)
    with pytest.raises(InputError, match="unpacks to more"):
        read_table(tmp_path / "a.xlsx")
    monkeypatch.setattr(grid, "MAX_CELLS", 9)
    with pytest.raises(InputError, match="more than 9 cells"):
        read(PLAIN)
