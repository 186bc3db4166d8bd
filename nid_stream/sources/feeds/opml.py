"""OPML files, in which feed readers export their subscriptions."""

import re
from pathlib import Path
from xml.etree import ElementTree

from nid_stream.errors import NidStreamError
from nid_stream.records.fields.limits import MAX_FEED_BYTES
from nid_stream.sources.formats.syndication import escape_ampersands
from nid_stream.utils.input_log import log


def is_opml(path: Path) -> bool:
    """Return whether `path` ends in .opml, or is an .xml file with `<opml` near its start."""
    if path.suffix.lower() != ".xml":
        return path.suffix.lower() == ".opml"
    with path.open("rb") as file:
        return b"<opml" in file.read(1000)


def read_feed_urls(path: Path) -> list[str]:
    """Return the HTTP(S) feed URLs in an OPML file, from outlines at any depth."""
    if path.stat().st_size > MAX_FEED_BYTES:
        raise NidStreamError(f"{path} is over the limit of {MAX_FEED_BYTES >> 20} MiB")
    try:
        # Latin-1 preserves every byte, so the parser can apply the declared encoding.
        escaped_xml = escape_ampersands(path.read_bytes().lstrip().decode("latin-1"))
        root = ElementTree.fromstring(escaped_xml.encode("latin-1"))
    except (ElementTree.ParseError, ValueError, LookupError, OSError) as error:
        raise NidStreamError(f"{path} is not valid OPML ({error})") from None
    all_urls = [
        re.sub("^feed:(?=http)", "", re.sub("^feed://", "http://", value.strip()))
        for outline in root.iter("outline")
        for key, value in outline.items()
        if key.lower() == "xmlurl" and value.strip()
    ]
    http_urls = [url for url in all_urls if re.match("https?://", url, re.IGNORECASE)]
    if not http_urls:
        raise NidStreamError(f"{path} lists no feeds: no outline has an http(s) xmlUrl")
    if len(http_urls) < len(all_urls):
        log.warning("%s: %d feeds have no http(s) address", path, len(all_urls) - len(http_urls))
    return http_urls
