"""List articles, newest first.

With QUERY, only those whose title or lead has its words, ignoring case and accents.
"""

import argparse
import itertools
import logging

from nid_stream.cli import queries
from nid_stream.cli.queries import Row, format_cell

logger = logging.getLogger(__name__)

_ROW_FORMAT = "{:16}  {:>5}  {:>{id_width}}  {}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    queries.add_query_arguments(parser, default_limit=20)


def _format_article(article: Row, id_width: int) -> str:
    details = ", ".join(filter(None, [article["outlet"], "duplicate" * article["duplicate"]]))
    text = format_cell(article["title"] or article["lead"] or article["id"])
    ids = format_cell(article["topic"]), format_cell(article["story"])
    title = f"{text} ({details})" if details else text
    time = queries.format_minute(article["time"])
    return _ROW_FORMAT.format(time, *ids, title, id_width=id_width)


def run(arguments: argparse.Namespace) -> None:
    archive = queries.open_archive(arguments.state_directory, [arguments.outlet])
    if not archive.summary()["articles"]:
        logger.warning(
            "the archive has no articles: it keeps none with --keep-articles off, nor those that "
            "were read by a release without an archive"
        )
    pages = archive.article_pages(**queries.get_filters(arguments))
    first_page = next(pages, [])
    id_width = queries.compute_id_width(article["story"] for article in first_page)
    rows = itertools.chain(first_page, itertools.chain.from_iterable(pages))
    heading = _ROW_FORMAT.format("time", "topic", "story", "title", id_width=id_width)
    queries.print_rows(rows, arguments.json, heading, lambda row: _format_article(row, id_width))
