"""Generate synthetic records, encode them in every format, and read them back."""

import bz2
import csv
import datetime
import email.utils
import gzip
import io
import json
import lzma
import random
import tarfile
import time
import zipfile
from unittest import mock
from xml.sax.saxutils import escape

import openpyxl
import pyarrow
import pyarrow.parquet

from nid_stream.records.record import Record
from nid_stream.sources import ReadOptions, open_sources
from nid_stream.sources.files.watcher import FileWatcher
from nid_stream.sources.formats.chunks import Cursor
from nid_stream.sources.formats.input_reader import InputReader
from nid_stream.sources.formats.input_stream import zstd
from nid_stream.utils.log_deduplicator import LogDeduplicator

WORDS = ["rates", "storm", "café", "vote", "Zürich", "R&D", '"quoted"', "a,b", "x;y", "選挙", "😀"]
FEED_TITLE = "<title>news.example</title>"


def generate_records(count, seed=0, first_index=0):
    rng = random.Random(seed)
    return [
        Record(
            "\n".join(" ".join(rng.choices(WORDS, k=6)) for _ in range(rng.randint(1, 3))),
            f"Headline {index}",
            1_700_000_000.0 + 60 * index,
            f"n{index}",
            f"https://news.example/{index}",
            "news.example",
        )
        for index in range(first_index, first_index + count)
    ]


def to_rows(records):
    return [record._asdict() | {"time": get_datetime(record).isoformat()} for record in records]


def get_datetime(record):
    return datetime.datetime.fromtimestamp(record.time, datetime.UTC)


def encode_jsonl(records):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in to_rows(records)).encode()


def encode_csv(records, header=True, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, Record._fields, **dialect)
    if header:
        writer.writeheader()
    writer.writerows(to_rows(records))
    return text.getvalue().encode()


def encode_parquet(records):
    file = io.BytesIO()
    table = pyarrow.Table.from_pylist(
        [record._asdict() | {"time": get_datetime(record)} for record in records]
    )
    pyarrow.parquet.write_table(table, file, row_group_size=17)
    return file.getvalue()


def build_workbook(**sheets):
    excel_workbook, file = openpyxl.Workbook(), io.BytesIO()
    excel_workbook.remove(excel_workbook.active)
    for name, sheet_rows in sheets.items():
        sheet = excel_workbook.create_sheet(name)
        for row in sheet_rows:
            sheet.append(row)
    excel_workbook.save(file)
    return file.getvalue()


def encode_xlsx(records):
    sheet_rows = [
        record._replace(time=get_datetime(record).replace(tzinfo=None)) for record in records
    ]
    return build_workbook(News=[Record._fields, *map(tuple, sheet_rows)])


def encode_rss(records):
    items = "".join(
        f"<item><title>{record.title}</title><description><![CDATA[{record.text}]]></description>"
        f'<guid isPermaLink="false">{record.id}</guid><link>{escape(record.link)}</link>'
        f"<pubDate>{email.utils.format_datetime(get_datetime(record))}</pubDate></item>\n"
        for record in records
    )
    return f'<rss version="2.0"><channel>{FEED_TITLE}{items}</channel></rss>'.encode()


def encode_atom(records):
    entries = "".join(
        f'<entry><title>{record.title}</title><content type="text">{escape(record.text)}</content>'
        f'<id>{record.id}</id><link href="{record.link}"/>'
        f"<updated>{get_datetime(record).isoformat()}</updated></entry>"
        for record in records
    )
    return f'<feed xmlns="http://www.w3.org/2005/Atom">{FEED_TITLE}{entries}</feed>'.encode()


def encode_json_feed(records):
    keys = ("content_text", "title", "date_published", "id", "url")
    items = [dict(zip(keys, row.values(), strict=False)) for row in to_rows(records)]
    feed_metadata = {"version": "https://jsonfeed.org/version/1.1", "title": "news.example"}
    feed_metadata["description"] = "All the news"
    return json.dumps(feed_metadata | {"items": items}, indent=1).encode()


def build_zip(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def build_tar(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def _build_archive_members(records):
    return {
        "README.md": b"About",
        "a.csv": encode_csv(records[:9]),
        "b.jsonl": encode_jsonl(records[9:]),
    }


ENCODERS = {
    "news.jsonl": encode_jsonl,
    "news.jsonl.gz": lambda records: gzip.compress(encode_jsonl(records)),
    "news.jsonl.bz2": lambda records: bz2.compress(encode_jsonl(records)),
    "news.csv.xz": lambda records: lzma.compress(encode_csv(records)),
    "news.csv.zst": lambda records: zstd.compress(encode_csv(records)),
    "news.csv": encode_csv,
    "news.tsv": lambda records: encode_csv(records, delimiter="\t"),
    "unicode.txt": lambda records: encode_csv(records, delimiter="\t").decode().encode("utf-16"),
    "array.json": lambda records: json.dumps(to_rows(records), indent=2).encode(),
    "reply.json": lambda records: json.dumps({"response": {"docs": to_rows(records)}}).encode(),
    "feed.json": encode_json_feed,
    "news.parquet": encode_parquet,
    "news.parquet.gz": lambda records: gzip.compress(encode_parquet(records)),
    "news.xlsx": encode_xlsx,
    "news.rss": encode_rss,
    "news.atom": encode_atom,
    "news.zip": lambda records: build_zip(_build_archive_members(records)),
    "news.tar.gz": lambda records: build_tar(_build_archive_members(records)),
}


def parse_bytes(name, data):
    """Return the items parsed from `data` in memory."""
    reader = InputReader(io.BytesIO(data), name, ReadOptions(), LogDeduplicator(silent=True))
    return [item for chunk in reader.iter_validated_chunks(Cursor()) for item in chunk.items]


def drain_source(source, limit=500):
    items, deadline = [], time.monotonic() + 120
    while not source.is_finished:
        assert time.monotonic() < deadline, "the source has not finished after 120 s"
        items += source.poll(limit)
    return items


def read_to_end(*addresses, position=None, exclude=(), **options):
    """Read to the end, and return the items and the position as it would be saved."""
    [source] = open_sources(addresses, ReadOptions(**options), stop_at_end=True, exclude=exclude)
    with source:
        source.seek(position)
        return drain_source(source), json.loads(json.dumps(source.get_position()))


def await_items(source, count):
    items, deadline = [], time.monotonic() + 20
    while len(items) < count and time.monotonic() < deadline:
        items += source.poll(500)
        time.sleep(0.002)
    return items


def poll_until(source, condition, timeout=60):
    """Return the items that a live source yields until `condition()` is true."""
    items, deadline = [], time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        items += source.poll(500)
        time.sleep(0.002)
    return items


def poll_full_scan(source):
    """Return a file source's items until a scan has started and its files have been read."""
    with mock.patch.object(
        FileWatcher, "scan_files", autospec=True, side_effect=FileWatcher.scan_files
    ) as scan:
        return poll_until(source, lambda: scan.call_count >= 2)


def poll_across_scans(source, seconds=0.25):
    """Return a file source's items from a full scan, the next `seconds`, and another full scan.

    The first scan starts the source's timers, and the last acts on those up to `seconds` long.
    """
    items = poll_full_scan(source)
    deadline = time.monotonic() + seconds
    return items + poll_until(source, lambda: time.monotonic() >= deadline) + poll_full_scan(source)


def append_bytes(path, data):
    with path.open("ab") as file:
        file.write(data)
