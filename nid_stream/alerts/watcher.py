"""Apply a state directory's watches to the articles that a run reads."""

import collections
import math
from collections.abc import Sequence, Set

import orjson

from nid_stream.alerts import matching, watches
from nid_stream.errors import NidStreamError
from nid_stream.records.record import RecordBatch, estimate_bytes
from nid_stream.state.contents import State
from nid_stream.state.directory import StateDirectory
from nid_stream.utils.retry import Retry

MAX_PENDING_MATCHES = 10_000
"""The number of matches at which reading pauses for a publication."""
MAX_PUBLICATION_BYTES = 4 << 20
"""The limit on the JSON of one publication's matches. The others go in later publications."""
_SEARCH_BATCH_SIZE, _SEARCH_BATCH_BYTES = 1000, 8 << 20


class Watcher:
    """Call `emit_matches` before each checkpoint, so that it holds matches with their articles.

    The archive stores only the lead of a text, so articles are searched during ingestion. A match
    is first an article key here, then an entry of `State.match_backlog`, and then an event in
    `State.matches`. `max_age_seconds` is the age above which a match raises no alert.
    """

    def __init__(
        self, state_directory: StateDirectory, state: State, max_age_seconds: float = math.inf
    ) -> None:
        self._state_directory, self._state = state_directory, state
        self._max_age_seconds = max_age_seconds
        self.retry = Retry("apply the watches")
        self._watches: dict[str, str] = {}
        """The last watches read successfully. They stay in effect while the file is unreadable."""
        self._pending_keys: list[int] = []
        self._pending_batches: list[RecordBatch] = []
        self._pending_bytes = 0
        self._keys_by_watch: dict[str, list[int]] = {}
        """By watch, the keys of its articles that are not yet in the state."""
        self._has_discarded_matches = False
        """Whether the backlog has lost matches since the last `emit_matches`."""

    @property
    def is_full(self) -> bool:
        """Whether reading must pause for a publication, which needs the model's first snapshot."""
        return self._state.model.snapshot is not None and (
            bool(self._state.match_backlog)
            or sum(map(len, self._keys_by_watch.values())) >= MAX_PENDING_MATCHES
        )

    def add_articles(self, keys: Sequence[int], articles: RecordBatch) -> None:
        """Queue `articles` for searching. `keys` are their keys in the archive."""
        self._pending_keys += keys
        self._pending_batches.append(articles)
        self._pending_bytes += estimate_bytes(articles.columns)
        if (
            len(self._pending_keys) >= _SEARCH_BATCH_SIZE
            or self._pending_bytes >= _SEARCH_BATCH_BYTES
        ):
            self._search_pending()

    def _search_pending(self) -> None:
        new_keys, batches = self._pending_keys, self._pending_batches
        self._pending_keys, self._pending_batches, self._pending_bytes = [], [], 0
        try:
            saved_watches = watches.read_watches(self._state_directory.path)
            if saved_watches and self._state.options.output.keep_articles == 0:
                raise NidStreamError("they need the articles, and --keep-articles is off")
            changed_names = {name for name, _ in self._watches.items() - saved_watches.items()}
            self._discard_matches_except(saved_watches.keys() - changed_names)
            self._watches = saved_watches
            self.retry.record_success()
        except (NidStreamError, OSError) as error:
            self.retry.record_failure(error)
        if self._watches and new_keys:
            articles = RecordBatch.concatenate(batches)
            for name, keys in matching.search_full_text(self._watches, new_keys, articles):
                self._keys_by_watch.setdefault(name, []).extend(keys)

    def _discard_matches_except(self, watch_names: Set[str]) -> None:
        """Discard the pending keys and the backlog of each watch that is not in `watch_names`."""
        for name in self._keys_by_watch.keys() - watch_names:
            del self._keys_by_watch[name]
        backlog = self._state.match_backlog
        if any(name not in watch_names for entry in backlog for name in entry["watches"]):
            self._state.match_backlog = [
                entry | {"watches": names}
                for entry in backlog
                if (names := [name for name in entry["watches"] if name in watch_names])
            ]
            self._has_discarded_matches = True

    def emit_matches(self) -> bool:
        """Add new matches to the state, and fill `State.matches`. Return whether it changed."""
        self._search_pending()
        state, has_new_matches = self._state, bool(self._keys_by_watch)
        if has_new_matches:
            self._extend_backlog()
        has_new_events = self._fill_publication()
        state.is_unpublished |= bool(state.matches and state.model.snapshot)
        has_discarded_matches, self._has_discarded_matches = self._has_discarded_matches, False
        return has_new_matches or has_new_events or has_discarded_matches

    def _extend_backlog(self) -> None:
        watches_by_key = collections.defaultdict(list)
        for name, keys in self._keys_by_watch.items():
            for key in keys:
                watches_by_key[key].append(name)
        # Retention could otherwise delete a matched article before its event is built.
        self._state_directory.archive.commit_without_trimming()
        self._state.match_backlog += matching.build_article_matches(
            self._state_directory.path, watches_by_key, self._state, self._max_age_seconds
        )
        self._keys_by_watch = {}

    def _fill_publication(self) -> bool:
        """Move matches from the backlog to `State.matches`. Return whether any were moved."""
        state = self._state
        if not state.match_backlog:
            return False
        initial_count, byte_count = len(state.matches), len(orjson.dumps(state.matches))
        for index, entry in enumerate(state.match_backlog):
            for event_count, event in enumerate(matching.iter_match_events(entry)):
                byte_count += len(orjson.dumps(event)) + 1
                if byte_count > MAX_PUBLICATION_BYTES and state.matches:
                    remainder = entry | {"watches": entry["watches"][event_count:]}
                    state.match_backlog = [remainder, *state.match_backlog[index + 1 :]]
                    return len(state.matches) > initial_count
                state.matches.append(event)
        state.match_backlog = []
        return True
