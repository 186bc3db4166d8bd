"""The mapping from an RSS item or an Atom entry to a record."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nid_stream.sources import ReadOptions
from nid_stream.sources.formats.chunks import Cursor
from nid_stream.sources.formats.input_reader import InputReader
from nid_stream.utils.log_deduplicator import LogDeduplicator

from .helpers import encode_rss, generate_records

STORY = "The ferry sails again from Monday."
TEXT = f"<description>{STORY}</description>"
CAPTION = "<media:description>A long view of the pier, with gulls, at dawn.</media:description>"
PHOTO = f'<media:content url="a.jpg" medium="image"/>{CAPTION}'
ATOM = "http://www.w3.org/2005/Atom"


def build_rss(item):
    namespaces = (
        'xmlns:media="http://search.yahoo.com/mrss/" '
        'xmlns:itunes="http://www.itunes.com/dtds/podcast-1.0.dtd" '
        'xmlns:content="http://purl.org/rss/1.0/modules/content/"'
    )
    head = "<image><title>Logo</title></image><title>Bay &amp;amp; Pier</title>"
    return f"<rss {namespaces}><channel>{head}<item>{item}</item></channel></rss>"


@pytest.mark.parametrize(
    ("elements", "text"),
    [
        (TEXT + PHOTO, STORY),
        (PHOTO + TEXT, STORY),
        (PHOTO, ""),
        (f'{TEXT}<content:encoded><![CDATA[<img src="{"a" * 99}.jpg">]]></content:encoded>', STORY),
        (f"<description>Ferry</description><content:encoded>{STORY}</content:encoded>", STORY),
        (f"{TEXT}<itunes:summary>Episode 4</itunes:summary>", STORY),
        (f"<itunes:summary>Episode 4</itunes:summary>{TEXT}", STORY),
        (
            '<media:group><media:content url="a.mp4" type="video/mp4"/>'
            f"<media:description>{STORY}</media:description></media:group>",
            STORY,
        ),
        (f"<media:description>{STORY}</media:description>", STORY),
        (f"{TEXT}<image><title>Pier</title>{CAPTION.replace('media:', '')}</image>", STORY),
        (f"<media:content>{CAPTION.replace('media:', 'dc:')}</media:content>{TEXT}", STORY),
        (f"<enclosure url='a.jpg'/><media:thumbnail url='a.jpg'>{TEXT}", STORY),
        (
            f'{TEXT}<p:group xmlns:p="http://search.yahoo.com/mrss/">'
            f"{CAPTION.replace('media:', 'p:')}</p:group>",
            STORY,
        ),
        (
            f"{TEXT}<content:encoded><![CDATA[<figcaption>{'Gulls ' * 9}</figcaption>]]>"
            "</content:encoded>",
            STORY,
        ),
    ],
    ids=range(14),
)
def test_the_text_excludes_captions_and_media_metadata(read_file_items, elements, text):
    [record] = read_file_items(
        "a.rss", build_rss(f"<media:title>Gulls</media:title><title>Ferry back</title>{elements}")
    )
    assert (record.title, record.text) == ("Ferry back", text)


def test_the_outlet_is_the_items_source_or_else_the_feeds_title(read_file_items):
    assert read_file_items("a.rss", build_rss(TEXT))[0].outlet == "Bay & Pier"
    source = '<source url="https://wire.example">The Wire</source>'
    assert read_file_items("b.rss", build_rss(TEXT + source))[0].outlet == "The Wire"


@pytest.mark.parametrize(
    ("feed", "link"),
    [
        (build_rss(f"{TEXT}<guid>https://a.example/1</guid>"), "https://a.example/1"),
        (build_rss(f"{TEXT}<guid>1234</guid>"), None),
        (build_rss(f"{TEXT}<guid>1234</guid><link>/1</link>"), "/1"),
        (f'<feed xmlns="{ATOM}"><entry><id>https://a.example/1</id></entry></feed>', None),
        (f'<feed xmlns="{ATOM}"><entry><id>/1</id><link href="/1"/></entry></feed>', "/1"),
    ],
    ids=range(5),
)
def test_an_id_is_a_link_only_as_an_rss_permalink(read_file_items, feed, link):
    assert read_file_items("a.xml", feed)[0].link == link


def test_an_emoji_written_as_two_references(read_file_items):
    [record] = read_file_items(
        "a.rss", build_rss("<title>Ferry &#55357;&#xDEA2;&#99999999999999999999; &#233;</title>")
    )
    assert record.title == "Ferry 🚢 é"


def test_atom_under_any_prefix(read_file_items):
    entry = f'<a:entry><a:summary>{STORY}</a:summary><a:link href="/1"/></a:entry>'
    [record] = read_file_items(
        "a.xml", f'<a:feed xmlns:a="{ATOM}"><a:title>Bay</a:title>{entry}</a:feed>'
    )
    assert (record.text, record.link, record.outlet) == (STORY, "/1", "Bay")


XML_FRAGMENTS = [
    TEXT,
    PHOTO,
    "<source>",
    "<link/>",
    "<guid>",
    "</guid>",
    "<title>",
    "&#0;",
    "&#xD800;",
    "&",
    "<a:b>",
]


@given(st.lists(st.sampled_from(XML_FRAGMENTS).map(str.encode) | st.binary(max_size=1), max_size=6))
def test_a_corrupt_item_does_not_affect_other_items(fragments):
    feed = encode_rss(generate_records(3)).replace(b"Headline 1", b"".join(fragments))
    reader = InputReader(
        io.BytesIO(feed), "a.rss", ReadOptions(), LogDeduplicator(), format_name="feed"
    )
    items = [item for chunk in reader.iter_chunks(Cursor()) for item in chunk.items]
    assert [items[0], items[-1]] == generate_records(3)[::2]


def test_a_feed_of_many_blocks_in_a_multibyte_encoding(read_file_items):
    records = [record._replace(text="港の話①" * 2000) for record in generate_records(150)]
    feed = '<?xml version="1.0" encoding="Shift_JIS"?>' + encode_rss(records).decode()
    assert read_file_items("a.rss", feed.encode("cp932")) == records
