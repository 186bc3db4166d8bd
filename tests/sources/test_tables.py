import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nid_stream.errors import NidStreamError
from nid_stream.records.record import Record
from nid_stream.sources import RejectedRecord, open_sources

from .helpers import encode_csv, generate_records, parse_bytes, read_to_end

CSV_VARIANTS = {
    "byte-order mark": lambda r: b"\xef\xbb\xbf" + encode_csv(r),
    "semicolons": lambda r: encode_csv(r, delimiter=";"),
    "pipes": lambda r: encode_csv(r, delimiter="|"),
    "old Mac line ends": lambda r: encode_csv(r, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "no last line end": lambda r: encode_csv(r).rstrip(),
    "title above": lambda r: b"Press review, March\n\n" + encode_csv(r),
    "metadata above": lambda r: b"Title,Export,,,\nDate,2024-03-01,,,\n" + encode_csv(r),
    "separator line": lambda r: b"sep=;\n" + encode_csv(r, delimiter=";"),
    "empty rows": lambda r: encode_csv(r[:3]) + b"\n  \n,,,,\n" + encode_csv(r[3:], header=False),
    "concatenated": lambda r: encode_csv(r[:3]) + encode_csv(r[3:]),
    "concatenated with BOMs": lambda r: b"\xef\xbb\xbf".join(
        [b"", encode_csv(r[:3]), encode_csv(r[3:])]
    ),
    "separator at the end": lambda r: encode_csv(r, quoting=csv.QUOTE_ALL).replace(b"\r\n", b",\n"),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_common_csv_variants(read_file_items, variant):
    records = generate_records(8)
    assert read_file_items("a.csv", CSV_VARIANTS[variant](records)) == records


@given(
    st.lists(st.text("ab é,;|\"\n\r\\'").map("a{}!".format), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.booleans(),
)
def test_cells_round_trip(texts, separator, quoting, encoding, has_final_line_break):
    table = io.StringIO(newline="")
    writer = csv.writer(table, delimiter=separator, quoting=quoting)
    writer.writerows([("id", "text"), *enumerate(texts)])
    table_text = table.getvalue() if has_final_line_break else table.getvalue().rstrip()
    data = table_text.encode(encoding)
    assert parse_bytes("a.csv", data) == [
        Record(text, id=str(index)) for index, text in enumerate(texts)
    ]


@pytest.mark.parametrize(
    "header",
    [
        "新闻标题,正文,发布时间",
        "標題,內文,日期",
        "見出し,本文,公開日",
        "기사 제목,본문,일자",
        "Заголовок,Текст,Дата",
        "Titolo,Testo,Data",
        "titles,texts,dates",
    ],
)
def test_a_header_in_another_language_or_in_the_plural(read_file_items, header):
    assert read_file_items("a.csv", f"{header}\nA,b,1970-01-02\n") == [Record("b", "A", 86400)]


@pytest.mark.parametrize("table", ["0,1\nsport,Goal\n", ",0,1\n0,sport,Goal\n", "id,1\n,Goal\n"])
def test_a_number_in_the_header_is_a_name(read_file_items, table):
    assert read_file_items("a.csv", table, text_field="1") == [Record("Goal")]


def test_a_cell_longer_than_a_block(read_file_items):
    record = generate_records(1)[0]._replace(text='long "cell"\n' * 250_000 + "end")
    records = [record, *generate_records(2)]
    assert read_file_items("a.csv", encode_csv(records)) == records


def test_an_unbalanced_quote_consumes_no_later_rows(read_file_items):
    titles = ['"Unclosed quote', "Plain", '"Closed" at once', 'Says "so"', '"Last']
    table = "id\ttitle\n" + "".join(f"{index}\t{title}\n" for index, title in enumerate(titles))
    assert [record.title for record in read_file_items("a.tsv", table)] == titles


def test_unbalanced_quotes_near_the_end_are_not_a_partial_row(read_file_items):
    titles = ["Cup won", '"Open', '"Open too', "Last"]
    records = read_file_items("a.csv", "\n".join(["title", *titles]))
    assert [record.title for record in records] == titles


def test_two_unbalanced_quotes_do_not_match_across_rows(read_file_items):
    titles = ['"Opens here', "Plain", 'and ends at 12"', "Last"]
    table = "id\ttitle\n" + "".join(f"{index}\t{title}\n" for index, title in enumerate(titles))
    assert [record.title for record in read_file_items("a.tsv", table)] == titles


@pytest.mark.parametrize("dialect", [{"doublequote": False}, {"quoting": csv.QUOTE_NONE}])
def test_backslashes_may_escape_quotation_marks_and_line_breaks(read_file_items, dialect):
    records = [
        record._replace(text=f'He said "{record.id}", twice\nor more')
        for record in generate_records(5)
    ]
    assert read_file_items("a.csv", encode_csv(records, escapechar="\\", **dialect)) == records


def test_a_backslash_in_a_plain_table_is_text(read_file_items):
    records = [record._replace(text='C:\\new, "D:\\"\nE:\\') for record in generate_records(5)]
    assert read_file_items("a.csv", encode_csv(records)) == records


@pytest.mark.parametrize("null", ["NULL", "\\N", "NA", "nan", "None", "[Removed]"])
def test_a_null_marker_is_empty_and_falls_back_to_the_next_field(read_file_items, null):
    table = f"title,text,summary\nRates,{null},They rose\n{null},{null},{null}\n"
    assert read_file_items("a.csv", table) == [Record("They rose", "Rates"), Record("")]


def test_rows_that_do_not_fit_the_header_are_rejected(read_file_items):
    items = read_file_items(
        "a.csv", "title,text,id\nA,b,1\nC, with a comma,d,2\nE,f\nTotal: 3 rows\n"
    )
    assert [type(item) for item in items] == [Record, RejectedRecord, Record, RejectedRecord]
    assert items[1].location.endswith("a.csv, line 3")


def test_a_single_column_may_have_unquoted_commas(read_file_items):
    assert read_file_items("a.csv", "headline\nOne,two\n") == [Record("", "One,two")]
    assert read_file_items("unnamed", "headline\nOne,two\n") == [Record("", "One,two")]


def test_a_table_without_a_header_is_read_by_column_number(read_file_items):
    table = '"3","Rates rise","The bank said so"\n"1","Storm","It rained"\n'
    with pytest.raises(NidStreamError, match="--text-field"):
        read_file_items("a.csv", table)
    records = read_file_items("a.csv", table, text_field="3", title_field="2")
    assert records == [Record("The bank said so", "Rates rise"), Record("It rained", "Storm")]


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.json", "a.jsonl"])
def test_a_non_utf8_encoding_must_be_explicit(read_file_items, name):
    text = {"a.csv": "text\ncafé\n", "a.txt": "café\n", "a.json": '[{"text": "café"}]'}
    data = text.get(name, '{"text": "café"}\n').encode("cp1252")
    with pytest.raises(NidStreamError, match=rf"{name}.*--encoding"):
        read_file_items(name, data)
    assert read_file_items(name, data, encoding="cp1252") == [Record("café")]


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [("a.csv", b"text\n", b"%s\n"), ("a.jsonl", b"\n", b'{"text": "%s"}\n')],
)
def test_a_wrong_encoding_loses_no_row(tmp_path, name, header, row):
    path = tmp_path / name
    path.write_bytes(
        header + row % b"plain words in a row" * 80_000 + row % b"caf\xe9" + row % b"last"
    )
    [source], count = open_sources([path]), 0
    with source, pytest.raises(NidStreamError, match="line 80002"):
        while True:
            count += len(source.poll(10_000))
    remaining_records, _ = read_to_end(path, position=source.get_position(), encoding="cp1252")
    assert count + len(remaining_records) == 80_002
    assert remaining_records[-2].text == "café"


def test_backslash_escapes_may_first_occur_after_the_sample(read_file_items):
    records = [record._replace(text="Plain text") for record in generate_records(3000)]
    records[-2] = records[-2]._replace(text='He said "no", twice\nor more')
    table = encode_csv(records, escapechar="\\", doublequote=False)
    assert table.index(b"\\") > 1 << 17
    assert read_file_items("a.csv", table) == records
