import numpy as np
import pandas as pd
import pytest

from stanreg import StanregError
from stanreg.cli.output import as_csv
from stanreg.cli.tables import read_table

CLEAN = "y,x,g\n1.5,1200,None\n-0.25,NA,ö b\n2,3,NA\n"
EXPECTED = {"y": [1.5, -0.25, 2], "x": [1200, None, 3], "g": ["None", "ö b", None]}


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=("y", "x", "g"), **options):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        frame = read_table(str(path), options, wanted)
        return frame.astype(object).where(frame.notna(), None).to_dict("list")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Survey, wave 2, by y, in, May\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        "".join(f",{line},,\n" for line in CLEAN.splitlines()),
        CLEAN.replace(",", " ,\xa0"),
        '"y" , "x" , "g" \n"1,5",1 200,"None"\n"−0,25",NaN,ö b\n2,3,',
        CLEAN.replace("2,3", "y,x,g\n2,3"),
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("y;x\n1.234;1\n2.500;2", r"'1.234' in column 'y', line 2.*--decimal"),
        ('y,x\n"1,234",1.5\n12,2', "'1,234'.*--decimal"),
        ("y;x\n1.5;1\n2,5;2", "'2,5' in column 'y', line 3"),
        ("y,x\n5%,1\n10%,2", "'5%'"),
        ("y,x\n1,5,2\n", "Line 2 has 3"),
        ("y,x\n1,2\nSource: a book", "Line 3 has 1"),
        ("g,y\na,1\nb,2\nTotal,3", "totals"),
        ('y,g\n1,"a\n2,b\n', "quotes from line 2"),
        ("y,y\n1,2", "Two columns"),
        ("y,x\n", "no rows"),
        ("", "empty"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (b"PK\x03\x04 cut short", "workbook"),
        (b"PAR1 cut short", "Parquet"),
    ],
)
def test_what_could_be_misread_is_refused(read, content, message):
    with pytest.raises(StanregError, match=message):
        read(content)


def test_options_and_other_columns_settle_doubts(read):
    assert read("y;x\n1.234;1", decimal=",")["y"] == [1234]
    assert read("y;x\n1.234;1", decimal=".")["y"] == [1.234]
    assert read("y;x\n1,234;0,5")["y"] == [1.234]
    assert read("y\n1,5\n2")["y"] == [1.5, 2]
    assert read("y,unused\n-99,5%\n1,6%", na=["-99"])["y"] == [None, 1]
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == EXPECTED
    assert read("y,g\nTRUE,12345678901234567\nfalse,12345678901234568") == {
        "y": [True, False],
        "g": ["12345678901234567", "12345678901234568"],
    }


def test_parquet_and_excel(read, tmp_path):
    frame = pd.DataFrame(EXPECTED)
    assert read(frame.to_parquet()) == EXPECTED
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="about")
        frame.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
    assert read(path.read_bytes()) == read(path.read_bytes(), decimal=",", sheet="data") == EXPECTED


def test_factors(tmp_path):
    (path := tmp_path / "d.csv").write_text('r,k,code\nlow,10,01\n"a, b",2,1\n')
    frame = read_table(str(path), {"ordered": ['r=low, "a, b"', "k"], "factor": ["code"]}, ())
    assert [list(frame[name].cat.categories) for name in frame] == [["low", "a, b"], [2, 10], ["01", "1"]]
    assert [frame[name].cat.ordered for name in frame] == [True, True, False]
    for declared, message in (("r", "Give the order"), ("r=low,high", "holds 'a, b'"), ("rr", "no column")):
        with pytest.raises(StanregError, match=message):
            read_table(str(path), {"ordered": [declared]}, ["k"])


def test_text_never_becomes_a_formula():
    table = pd.DataFrame({"=h": ["=1+1", "-2", "@a", "-a"], "n": [-1.5, 2, np.nan, 0]})
    assert as_csv(table).splitlines() == [
        '"\'=h","n"',
        '"\'=1+1",-1.5',
        '"-2",2.0',
        '"\'@a","NA"',
        '"\'-a",0.0',
    ]
