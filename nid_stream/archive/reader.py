"""`Archive`: the query interface for programs, commands and web pages."""

import contextlib
import copy
import dataclasses
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nid_stream.archive import display, publications, schema
from nid_stream.archive.database import open_for_reading, translate_sqlite_errors
from nid_stream.archive.frames import build_frame
from nid_stream.archive.queries import articles, coverage, events, stories, topics
from nid_stream.archive.queries.selection import Row, Selection, parse_limit
from nid_stream.errors import NidStreamError

if TYPE_CHECKING:
    from nid_stream.snapshot.result import Snapshot

_PAGE_SIZE, _STORY_PAGE_SIZE = 10_000, 1000
_EVENT_PAGE_SIZE, _HISTORY_PAGE_SIZE = 1000, 100


class Archive:
    """Query the articles, stories, topics and events of a state directory, even during a run.

    Methods that end in `_row` or `_rows` return JSON-serializable dicts with times in ISO 8601, and
    import neither NumPy nor pandas. `articles`, `stories`, `topics`, `events`, `timeline` and
    `coverage` return the same rows as data frames with UTC timestamps. Each call runs in one read
    transaction, and any thread may make it.

    Parameters
    ----------
    folder : str or path
        The state directory, as passed to `nid-stream run --state` or `nid_stream.learn`.

    Notes
    -----
    The query methods share these filters:

    query : str
        Words that must all occur, ignoring case and accents.
    since, until : str, date or datetime
        A year, month, day or time, in UTC unless it has a zone. Both bounds are inclusive.
    topic, story : int
        An id. A story that has merged resolves to its successor.
    outlet : str
        An outlet's name, ignoring case and accents.
    hidden : bool
        Whether to include hidden topics, with their stories, articles and events.

    Examples
    --------
    >>> import nid_stream
    >>> strike = {"title": "Ferry strike", "text": "Crews walked out.", "time": "2024-03-01"}
    >>> rates = {"title": "Rates rise", "text": "The bank cited prices.", "time": "2024-04-02"}
    >>> temporary_archive = nid_stream.learn([strike, rates])
    >>> archive = nid_stream.Archive(temporary_archive.folder)
    >>> archive.summary()["articles"]
    2
    >>> [(row["title"], row["time"]) for row in archive.article_rows("FERRY")]
    [('Ferry strike', '2024-03-01T00:00:00Z')]
    >>> [(row["headline"], row["articles"]) for row in archive.story_rows(since="2024-04")]
    [('Rates rise', 1)]
    >>> with archive.at_one_moment() as view:
    ...     len(view.article_rows()) == view.summary()["articles"]
    True
    """

    _pinned_connection: sqlite3.Connection | None = None

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        if not self.folder.is_dir():
            raise NidStreamError(
                f"{folder} is not a state directory: "
                "`nid-stream run SOURCE --state DIR` creates one"
            )

    def __repr__(self) -> str:
        return f"Archive({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        return display.render_archive_html(self)

    @property
    def snapshot(self) -> Snapshot:
        """The latest snapshot, reloaded from disk on each access."""
        from nid_stream.snapshot.result import Snapshot

        return Snapshot.load(self.folder)

    @contextlib.contextmanager
    def at_one_moment(self) -> Iterator[Archive]:
        """Hold one read transaction, so that several calls see the same data during a run.

        Yields
        ------
        Archive
            A view that is valid inside the `with` block, and only in the calling thread.
        """
        with self._connect() as database:
            pinned_archive = copy.copy(self)
            pinned_archive._pinned_connection = database
            yield pinned_archive

    @contextlib.contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        if self._pinned_connection:
            yield self._pinned_connection
            return
        path = self.folder / schema.ARCHIVE_FILENAME
        with translate_sqlite_errors(path):
            database = open_for_reading(path) or self._build_fallback_database()
            with contextlib.closing(database):
                yield database

    @contextlib.contextmanager
    def _select(self, query: str | None = None, **filters: Any) -> Iterator[Selection]:
        with self._connect() as database:
            yield Selection(database, query, **filters)

    def _select_totals(self, **filters: Any) -> contextlib.AbstractContextManager[Selection]:
        if filters.get("query") or filters.get("story") is not None:
            raise NidStreamError(
                "shares are aggregated by period, topic and outlet, not by word or story"
            )
        return self._select(**filters)

    def _build_fallback_database(self) -> sqlite3.Connection:
        """Build an in-memory archive from the journals, for a state that has no archive yet."""
        database = sqlite3.connect(":memory:", isolation_level=None)
        schema.create_tables(database)
        publications.import_journals(database, self.folder)
        return database

    def summary(self, **filters: Any) -> Row:
        """Return the size and the date range of the archive.

        Parameters
        ----------
        **filters
            See `Archive`. `query` and `story` are not supported.

        Returns
        -------
        dict
            `articles`, the number stored, which ignores the filters; `first` and `last`, the first
            and last selected day on which an article has a topic, or None.
        """
        with self._select_totals(**filters) as selection:
            period = coverage.find_covered_period(selection)
            first_day, last_day = (
                map(coverage.format_day, period.day_range) if period else (None, None)
            )
            article_count = schema.get_metadata(selection.database, "size")
            return {"articles": article_count, "first": first_day, "last": last_day}

    def article_rows(
        self,
        query: str | None = None,
        *,
        limit: int | None = None,
        oldest_first: bool = False,
        after: str | None = None,
        **filters: Any,
    ) -> list[Row]:
        """Return the matching articles.

        Parameters
        ----------
        query, **filters
            See `Archive`.
        limit : int, optional
            The maximum number of rows. 0 or None means all.
        oldest_first : bool
            Whether to sort by ascending time. The default is newest first.
        after : str, optional
            The `cursor` of the last row of the previous page.

        Returns
        -------
        list of dict
            `id`, `title`, `lead`, `link`, `time`, `outlet`, `topic` (the leading topic or None),
            `topics` (up to five shares from 0 to 1, keyed by topic id as a string), `story`,
            `duplicate` and `cursor`.
        """
        with self._select(query, **filters) as selection:
            return articles.query_articles(selection, limit, oldest_first, after)

    def article_pages(
        self, query: str | None = None, *, limit: int | None = None, **options: Any
    ) -> Iterator[list[Row]]:
        """Yield `article_rows` in pages, so that memory use is bounded.

        Parameters
        ----------
        query, **options
            As for `article_rows`, except `after`.
        limit : int, optional
            The maximum number of rows over all pages. 0 or None means all.

        Yields
        ------
        list of dict
            Up to 10,000 rows.
        """
        remaining_count, after = parse_limit(limit), None
        while remaining_count:
            page_size = min(remaining_count, _PAGE_SIZE) if remaining_count > 0 else _PAGE_SIZE
            page = self.article_rows(query, limit=page_size, after=after, **options)
            if not page:
                return
            yield page
            remaining_count, after = remaining_count - len(page), page[-1]["cursor"]

    def story_rows(
        self, query: str | None = None, *, limit: int | None = None, offset: int = 0, **filters: Any
    ) -> list[Row]:
        """Return the matching stories, by descending number of articles in the period.

        Parameters
        ----------
        query, **filters
            See `Archive`.
        limit : int, optional
            The maximum number of rows. 0 or None means all.
        offset : int
            The number of rows to skip.

        Returns
        -------
        list of dict
            `id`, `headline`, `label`, `link`, `articles` and `outlets` (counts in the period),
            `total_articles`, `first` and `last` (of the whole story), `topic`, `announced` (whether
            it raised a `breaking` event) and `matched` (a headline that matches `query`).
        """
        with self._select(query, **filters) as selection:
            return stories.build_story_rows(
                selection, stories.rank_stories(selection, limit, offset)
            )

    def each_story(self, query: str | None = None, **filters: Any) -> Iterator[Row]:
        """Yield the rows of `story_rows` one at a time, without building a list of them.

        The stories are ranked at the start, and then read in pages, with no transaction open in
        between. A story that a run merges or deletes before its page is read is omitted.

        Parameters
        ----------
        query, **filters
            See `Archive`.

        Yields
        ------
        dict
            A row with the columns of `story_rows`.
        """
        with self._select(query, **filters) as selection:
            ranked_stories = stories.rank_stories(selection, None, 0)
        for start in range(0, len(ranked_stories), _STORY_PAGE_SIZE):
            with self._select(query, **filters) as selection:
                page = stories.build_story_rows(
                    selection, ranked_stories[start : start + _STORY_PAGE_SIZE]
                )
            yield from page

    def story_sizes(self, ids: Iterable[int]) -> dict[int, int]:
        """Return the article counts of stories.

        Parameters
        ----------
        ids : iterable of int
            The story ids.

        Returns
        -------
        dict of int to int
            The count by id. Unknown and single-article stories are omitted.
        """
        with self._select() as selection:
            return stories.query_story_sizes(selection, ids)

    def story_row(self, story: int, hidden: bool = False) -> Row | None:
        """Return the details of one story, or None if it is unknown or hidden.

        Parameters
        ----------
        story : int
            The story's id. A story that has merged resolves to its successor.
        hidden : bool
            Whether to include hidden topics.

        Returns
        -------
        dict or None
            The columns of `story_rows`, plus `growth` (`time` and `articles` per hour, or per day
            if the story spans over three days) and `by_outlet` (`outlet`, `articles` and `first`).
        """
        with self._select(story=story, hidden=hidden) as selection:
            return stories.query_story_detail(selection)

    def topic_rows(self, query: str | None = None, **filters: Any) -> list[Row]:
        """Return the topics of a period, by descending share or, with `query`, match count.

        Parameters
        ----------
        query, **filters
            See `Archive`.

        Returns
        -------
        list of dict
            `id`, `label` (from the period's articles), `share` (from 0 to 1), `articles` (the
            number that it leads), `words`, `hidden`, `current`, `born`, `ended`, `successor` and
            `matched` (a headline that matches `query`).
        """
        with self._select(query, **filters) as selection:
            return topics.query_topics(selection)

    def topic_row(self, topic: int, **filters: Any) -> Row | None:
        """Return one current or ended topic, or None if it is unknown or hidden.

        Parameters
        ----------
        topic : int
            The topic's id.
        **filters
            See `Archive`.

        Returns
        -------
        dict or None
            The columns of `topic_rows`, plus `heir`: the `id` and `label` of the current topic that
            its successors lead to, or None.
        """
        with self._select(topic=topic, **filters) as selection:
            return topics.query_topic_detail(selection)

    def event_rows(
        self,
        query: str | None = None,
        *,
        kind: str | Iterable[str] | None = None,
        about: str | None = None,
        after_version: int | None = None,
        limit: int | None = None,
        **filters: Any,
    ) -> list[Row]:
        """Return the matching events, oldest first.

        Parameters
        ----------
        query, **filters
            See `Archive`.
        kind : str or iterable of str, optional
            The event kinds to include, such as "born" or "breaking".
        about : {"topics", "stories"}, optional
            Include only the events of topics, or only those of stories.
        after_version : int, optional
            Include only the events of later snapshots, ordered by publication instead of by time.
        limit : int, optional
            Return only the last `limit` events. 0 or None means all.

        Returns
        -------
        list of dict
            `kind`, `time`, `topic`, `other`, `label`, `headlines`, `documents`, `version`,
            `published`, and the fields of the event's kind, such as `story`, `headline`, `link`,
            `articles` and `outlets`.
        """
        with self._select(query, **filters) as selection:
            numbers = events.query_event_numbers(selection, kind, about, after_version, limit)
            return events.query_events(selection, numbers)

    def iter_event_rows(
        self,
        query: str | None = None,
        *,
        kind: str | Iterable[str] | None = None,
        about: str | None = None,
        after_version: int | None = None,
        **filters: Any,
    ) -> Iterator[Row]:
        """Yield the rows of `event_rows` one at a time, without building a list of them.

        The events are selected at the start, and then read in pages, with no transaction open in
        between. An event that a run deletes before its page is read is omitted.

        Parameters
        ----------
        query, kind, about, after_version, **filters
            As for `event_rows`.

        Yields
        ------
        dict
            A row with the columns of `event_rows`.
        """
        with self._select(query, **filters) as selection:
            numbers = events.query_event_numbers(selection, kind, about, after_version, None)
            last_version = events.query_last_event_version(selection)
        for start in range(0, len(numbers), _EVENT_PAGE_SIZE):
            with self._select(query, **filters) as selection:
                page = events.query_events(selection, numbers[start : start + _EVENT_PAGE_SIZE])
            # SQLite can reuse the row number of a deleted event for a later one.
            yield from (event for event in page if event["version"] <= last_version)

    def history_rows(
        self, topic: int | None = None, max_points: int | None = None, hidden: bool = False
    ) -> list[Row]:
        """Return the topic shares of each published history bucket, oldest first.

        Parameters
        ----------
        topic : int, optional
            Return only this topic's rows.
        max_points : int, optional
            The maximum number of buckets. They are evenly spaced and include the last.
        hidden : bool
            Whether to include hidden topics.

        Returns
        -------
        list of dict
            `version`, `published`, `documents`, `time`, `topic`, `label` and `share`.
        """
        with self._select(topic=topic, hidden=hidden) as selection:
            points = events.query_history_points(selection, max_points)
            return events.query_history(selection, points)

    def iter_history_rows(self, topic: int | None = None, hidden: bool = False) -> Iterator[Row]:
        """Yield the rows of `history_rows` one at a time, with no transaction open between pages.

        Parameters
        ----------
        topic, hidden
            As for `history_rows`.

        Yields
        ------
        dict
            A row with the columns of `history_rows`.
        """
        with self._select(topic=topic, hidden=hidden) as selection:
            points = events.query_history_points(selection, None)
        for start in range(0, len(points), _HISTORY_PAGE_SIZE):
            with self._select(topic=topic, hidden=hidden) as selection:
                page = events.query_history(selection, points[start : start + _HISTORY_PAGE_SIZE])
            yield from page

    def timeline_rows(self, *, step: str = "day", **filters: Any) -> list[Row]:
        """Return each topic's share of each time step.

        Parameters
        ----------
        step : {"day", "week", "month", "auto"}
            The length of a time step. "auto" chooses it from the length of the period.
        **filters
            See `Archive`. `query` and `story` are not supported.

        Returns
        -------
        list of dict
            `time` (the step's first day), `topic`, `label` (of its month), `share` (from 0 to 1)
            and `articles` (the number that the topic leads).
        """
        with self._select_totals(**filters) as selection:
            return coverage.query_timeline(selection, step)

    def outlet_rows(self, *, limit: int | None = None, **filters: Any) -> list[Row]:
        """Return the outlets of a period, by descending number of articles.

        Parameters
        ----------
        limit : int, optional
            The maximum number of rows. 0 or None means all.
        **filters
            `since` and `until`; see `Archive`.

        Returns
        -------
        list of dict
            `outlet` and `articles`, the number of its articles that have a topic.
        """
        with self._select_totals(**filters) as selection:
            return coverage.query_outlets(selection, limit)

    def coverage_rows(
        self,
        outlets: Sequence[str] | None = None,
        periods: Sequence[Any] | None = None,
        **filters: Any,
    ) -> list[Row]:
        """Return each topic's share for each combination of outlet and period.

        Parameters
        ----------
        outlets : sequence of str, optional
            The outlet names. The default is the `outlet` filter, or all outlets together.
        periods : sequence, optional
            Each is a (since, until) pair, or one year, month or day. The default is the period of
            the `since` and `until` filters.
        **filters
            See `Archive`. `query` and `story` are not supported.

        Returns
        -------
        list of dict
            `outlet`, `since`, `until`, `topic`, `label`, `share` (from 0 to 1) and `articles`.
        """
        rows: list[Row] = []
        outlet_names: Any = [outlets] if isinstance(outlets, str) else outlets
        periods = [periods] if isinstance(periods, str) else periods
        with self._select_totals(**filters) as base_selection:
            for period in periods or [(base_selection.since, base_selection.until)]:
                since, until = period if isinstance(period, tuple | list) else (period, period)
                for outlet in outlet_names or [base_selection.outlet]:
                    group_selection = dataclasses.replace(
                        base_selection, since=since, until=until, outlet=outlet
                    )
                    rows += topics.query_coverage(group_selection)
        return rows

    def articles(self, query: str | None = None, **options: Any) -> Any:
        """Return `article_rows` as a data frame."""
        return build_frame(self.article_rows(query, **options), articles.COLUMNS)

    def stories(self, query: str | None = None, **options: Any) -> Any:
        """Return `story_rows` as a data frame."""
        return build_frame(self.story_rows(query, **options), stories.COLUMNS)

    def topics(self, query: str | None = None, **filters: Any) -> Any:
        """Return `topic_rows` as a data frame."""
        return build_frame(self.topic_rows(query, **filters), topics.COLUMNS)

    def events(self, query: str | None = None, **options: Any) -> Any:
        """Return `event_rows` as a data frame."""
        return build_frame(self.event_rows(query, **options), events.COLUMNS)

    def timeline(self, **options: Any) -> Any:
        """Return `timeline_rows` as a data frame."""
        return build_frame(self.timeline_rows(**options), coverage.TIMELINE_COLUMNS)

    def coverage(self, *groups: Any, **options: Any) -> Any:
        """Return `coverage_rows` as a data frame."""
        return build_frame(self.coverage_rows(*groups, **options), topics.COVERAGE_COLUMNS)

    def plot_timeline(
        self, topics: int | Iterable[int] = 9, *, step: str = "auto", **filters: Any
    ) -> Any:
        """Plot topic shares over time, omitting time steps with too few articles.

        Parameters
        ----------
        topics : int or iterable of int
            The number of largest topics to plot, or their ids.
        step : {"day", "week", "month", "auto"}
            The length of a time step. "auto" chooses it from the length of the period.
        **filters
            See `Archive`. `query` and `story` are not supported.

        Returns
        -------
        matplotlib.figure.Figure
            One panel per topic.
        """
        return display.plot_timeline(self, topics, step, **filters)

    def plot_outlets(
        self, topics: int | Iterable[int] = 12, outlets: int | Iterable[str] = 8, **filters: Any
    ) -> Any:
        """Plot each topic's share of each outlet's articles.

        Parameters
        ----------
        topics : int or iterable of int
            The number of largest topics to plot, or their ids.
        outlets : int or iterable of str
            The number of largest outlets to plot, or their names.
        **filters
            See `Archive`. `query` and `story` are not supported.

        Returns
        -------
        matplotlib.figure.Figure
            A heat map with a row per topic and a column per outlet.
        """
        return display.plot_outlets(self, topics, outlets, **filters)
