import pandas as pd
import pytest

from stanreg import DataError
from stanreg.cli.main import main
from stanreg.cli.tables import read_table

DAYS = pd.to_datetime(["2024-01-31", "2024-02-01", None, "2023-12-05"])


def read(tmp_path, cells, **options):
    pd.DataFrame({"y": range(len(cells)), "day": cells}).to_csv(tmp_path / "d.csv", index=False)
    return read_table(str(tmp_path / "d.csv"), options, ["y", "day"])["day"]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y-%m-%dT%H:%M:%S",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y %H:%M",
        "%d-%b-%y",
        "%d%b%Y",
        "%B %d, %Y",
    ],
)
def test_dates_are_read_as_dates(form, tmp_path):
    assert read(tmp_path, DAYS.strftime(form)).tolist() == DAYS.tolist()


def test_years_of_two_digits_and_mixed_forms(tmp_path):
    found = read(tmp_path, ["31/12/68", "1/2/69 2:30 pm", "2024-03-04", "5 May 2024"])
    assert found.tolist() == [
        pd.Timestamp(text) for text in ("2068-12-31", "1969-02-01 14:30", "2024-03-04", "2024-05-05")
    ]


def test_times_keep_their_zone_and_durations_their_length(tmp_path):
    zoned = read(tmp_path, ["2024-03-31T01:00:00+01:00", "2024-03-31T03:00:00+02:00"])
    assert zoned.diff().iloc[1] == pd.Timedelta(hours=1)
    assert read(tmp_path, ["0:01:30", "26:00:00"]).dt.total_seconds().tolist() == [90, 93600]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            ["01/01/2024", "01/02/2024"],
            "'01/02/2024' in column 'day', line 3, could have its day or its month",
        ),
        (["2024-01-01", "2024-01-02", "soon"], "'soon' in column 'day', line 4"),
        (["2024-01-01", "2024-13-01"], "'2024-13-01'"),
        (["13/01/2024", "01/14/2024", "02/02/2024"], "'01/14/2024' .* not a full date"),
        (["10:30", "11:45"], "times as 14:30:00"),
    ],
)
def test_doubtful_dates_are_refused_unless_they_are_labels(cells, message, tmp_path):
    with pytest.raises(DataError, match=message):
        read(tmp_path, cells)
    assert read(tmp_path, cells, factor=["day"]).tolist() == cells


def test_dates_in_a_workbook_are_no_dummies(tmp_path, capsys):
    pd.DataFrame({"y": [1, 3, 2], "day": DAYS.dropna()}).to_excel(path := tmp_path / "d.xlsx", index=False)
    assert main(["code", "y ~ day", str(path)]) == 2
    assert "as.numeric()" in capsys.readouterr().err
    assert main(["code", "y ~ as.numeric(day) + (1 | day)", str(path)]) == 0
