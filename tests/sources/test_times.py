import contextlib
import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nid_stream.errors import NidStreamError
from nid_stream.records.fields.times import DateOrderDetector
from nid_stream.records.times import TimeParser, to_epoch_seconds

from .helpers import append_bytes, parse_bytes, read_to_end

NOON = datetime.datetime(2017, 2, 17, 12, tzinfo=datetime.UTC).timestamp()
MIDNIGHT = NOON - 12 * 3600


@pytest.mark.parametrize(
    "time_value",
    [
        "2017-02-17T12:00:00Z",
        "2017-02-17 17:30:00.000+05:30",
        " 2017-02-17 12:00:00 UTC",
        "2017-02-17 13:00:00 +0100",
        "Fri, 17 Feb 2017 07:00:00 EST",
        "Fri, 17 Feb 2017 19:00:00 WIB",
        "17 Feb 2017 14:00 GMT+2",
        "February 17, 2017 2:00 PM GMT+2",
        "Feb. 17, 2017, 7:00 a.m. ET",
        "Fri Feb 17 12:00:00 +0000 2017",
        "17-FEB-2017 12:00:00.00",
        "2017/2/17 12:00",
        "2/17/17 12:00 PM",
        "17.02.2017, 13:00 MEZ",
        "17 de febrero de 2017, 12:00",
        "Freitag, 17. Februar 2017 13:00 MEZ",
        "ven., 17 févr. 2017 13:00:00 +0100",
        "17 февраля 2017 г., 12:00",
        "2017年2月17日 12:00",
        "2017. 2. 17. 오후 12:00",
        "17.2.2017 12.00",
        "17 de fevereiro de 2017 às 12h00",
        "17/Feb/2017:13:00:00 +0100",
        "17FEB2017:12:00:00",
        "2017-02-17T13:00:00+01:00[Europe/Paris]",
        "Updated: Feb 17, 2017 12:00pm",
        "20170217120000",
        "20170217T120000Z",
        NOON,
        int(NOON * 1000),
        str(int(NOON * 1000)),
        int(NOON) * 10**9,
        datetime.datetime(2017, 2, 17, 12),
    ],
)
def test_every_time_format_parses_to_the_same_instant(time_value):
    assert to_epoch_seconds(time_value) == NOON


DATE_FORMATS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%y",
    "%d-%b-%y",
    "%a, %d %b %Y",
    "%B %d, %Y",
]
TIME_FORMATS = ["%H:%M:%S", "%I:%M:%S %p", "%H:%M:%S.000"]


@given(
    st.integers(0, 3 * 10**9),
    st.integers(-48, 56),
    st.sampled_from(DATE_FORMATS),
    st.sampled_from(TIME_FORMATS),
    st.sampled_from([" %z", "%z", " GMT%z"]),
)
def test_formatted_times_round_trip(
    seconds, offset_quarter_hours, date_format, time_format, zone_format
):
    offset = datetime.timezone(datetime.timedelta(minutes=15 * offset_quarter_hours))
    time_value = datetime.datetime.fromtimestamp(seconds, offset).strftime(
        f"{date_format} {time_format}{zone_format}"
    )
    assert TimeParser("day-first").parse_time(time_value) == seconds


@given(st.text("0123456789 :/.,-+TZAPM", max_size=30))
def test_any_text_parses_within_range_or_raises(time_value):
    with contextlib.suppress(NidStreamError):
        assert -1.2e10 < (to_epoch_seconds(time_value) or 0) < 7.3e9


def test_a_language_does_not_change_a_date_that_starts_with_its_year():
    assert to_epoch_seconds("2017-02-03 10:00 Uhr") == to_epoch_seconds("2017-02-03T10:00")


@pytest.mark.parametrize("time_value", ["", "NaT", "null", float("nan"), "0001-01-01T00:00:00Z"])
def test_nulls_and_placeholders_parse_to_none(time_value):
    assert to_epoch_seconds(time_value) is None


@pytest.mark.parametrize(
    "time_value", ["yesterday", "12:30", "17 February", "2017-13-45", "hace 2 días", True]
)
def test_relative_partial_and_invalid_times_raise(time_value):
    with pytest.raises(NidStreamError, match="not a time"):
        to_epoch_seconds(time_value)


def test_a_spreadsheet_serial_is_a_date_only_in_a_table(read_file_items):
    assert read_file_items("a.csv", "text,date\na,42783\nb,20170217\n")[0].time == MIDNIGHT
    assert read_file_items("a.jsonl", '{"text": "a", "time": 42783}')[0].time == 42783


@pytest.mark.parametrize("names", ["date,time", "Datum,Uhrzeit", "日期,时间"])
def test_a_date_and_a_time_in_two_columns(read_file_items, caplog, names):
    assert read_file_items("a.csv", f"text,{names}\na,2017-02-17,12:00\n")[0].time == NOON
    assert not caplog.messages


def test_an_invalid_time_logs_a_warning_and_keeps_the_record(read_file_items, caplog):
    records = read_file_items("a.csv", "text,date\na,soon\nb,later\n")
    assert [record.time for record in records] == [None, None]
    [warning] = caplog.messages
    assert "'soon' is not a time" in warning


def test_ambiguous_dates_raise_only_with_strict_dates(read_file_items, caplog):
    table = "text,date\na,01/02/2017\n"
    with pytest.raises(NidStreamError, match=r"01/02/2017.*--date-order"):
        read_file_items("a.csv", table, strict_dates=True)
    assert read_file_items("a.csv", table)[0].time is None
    assert "--date-order" in caplog.text
    for date_order, expected_date in [("day-first", "2017-02-01"), ("month-first", "2017-01-02")]:
        records = read_file_items("a.csv", table, date_order=date_order)
        assert records[0].time == to_epoch_seconds(expected_date)


def test_another_date_in_the_file_determines_the_order_also_after_a_resume(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("text,date\na,01/02/2017\nb,17/02/2017\n")
    records, position = read_to_end(path, strict_dates=True)
    append_bytes(path, b"c,01/02/2017\n")
    records += read_to_end(path, position=position, strict_dates=True)[0]
    assert [(record.time - MIDNIGHT) / 86400 for record in records] == [-16, 0, -16]


def compute_day_offsets(records):
    return [(record.time - MIDNIGHT) // 86400 for record in records]


def test_a_date_at_the_end_of_a_long_file_determines_the_order(read_file_items):
    table = "text,date\n" + "a,01/02/2017\n" * 210_000 + "b,17/02/2017\n"
    assert set(compute_day_offsets(read_file_items("a.csv", table))) == {-16, 0}


def test_only_sibling_files_determine_the_date_order(tmp_path):
    for name, date in (
        ("a1x.csv", "02/17/2017"),
        ("a1.csv", "01/02/2017"),
        ("a17.csv", "17/02/2017"),
    ):
        (tmp_path / name).write_text(f"text,date\n{name},{date}\n")
    assert compute_day_offsets(read_to_end(tmp_path / "a1.csv")[0]) == [-16]


def test_conflicting_sibling_files_leave_the_order_ambiguous(tmp_path):
    for index, date in enumerate(["02/17/2017", "17/02/2017", "01/02/2017"]):
        (tmp_path / f"export ({index}).csv").write_text(f"text,date\na,{date}\n")
    with pytest.raises(NidStreamError, match="day-first or month-first"):
        read_to_end(tmp_path / "export (2).csv", strict_dates=True)
    assert compute_day_offsets(read_to_end(tmp_path / "export (1).csv")[0]) == [0]


@pytest.mark.parametrize("padding_row_count", [0, 100_000])
def test_a_stream_takes_the_order_from_earlier_dates_or_its_first_block(padding_row_count):
    rows = ["a,01/02/2017\n", "b,17/02/2017\n"]
    if padding_row_count:
        rows = ["c,2017-02-17\n" * padding_row_count, *reversed(rows)]
    records = parse_bytes("a.csv", "".join(["text,date\n", *rows]).encode())
    assert set(compute_day_offsets(records)) == {-16, 0}


def test_a_growing_log_is_not_searched_for_the_order_from_its_start_again(tmp_path, monkeypatch):
    scanned_values = []
    monkeypatch.setattr(
        DateOrderDetector, "read_time", lambda self, value: scanned_values.append(value)
    )
    path, position = tmp_path / "a.csv", None
    path.write_text("text,date\n")
    for _ in range(3):
        append_bytes(path, b"a,01/02/2017\n" * 500)
        _, position = read_to_end(path, position=position)
    assert len(scanned_values) == 1500


def test_eastern_time_observes_daylight_saving():
    assert to_epoch_seconds("July 4, 2017 8:00 a.m. ET") == to_epoch_seconds("2017-07-04T12:00Z")


@pytest.mark.parametrize(("zone", "offset_hours"), [("NPT", 5.75), ("NDT", -2.5), ("XYZ", 0)])
def test_a_rare_zone_abbreviation_has_its_offset(zone, offset_hours):
    assert to_epoch_seconds(f"17 Feb 2017 12:00 {zone}") == NOON - 3600 * offset_hours
