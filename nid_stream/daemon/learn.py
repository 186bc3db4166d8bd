"""`nid-stream run` as a function, for notebooks and scripts."""

import contextlib
import glob
import math
import os
import re
import shutil
import signal
import tempfile
import threading
import weakref
from pathlib import Path
from typing import Any

from nid_stream.archive.reader import Archive
from nid_stream.config.kafka import load_connection
from nid_stream.config.loading import parse_learn_keywords
from nid_stream.config.reading import ReadOptions
from nid_stream.config.run import RunConfig
from nid_stream.daemon.runner import Runner
from nid_stream.daemon.signals import StopSignal
from nid_stream.errors import NidStreamError
from nid_stream.records.fields.objects import read_objects, to_list
from nid_stream.sources.base import Source
from nid_stream.sources.formats.file_names import FORMAT_BY_SUFFIX, get_format_suffix
from nid_stream.sources.in_memory import InMemorySource

_URL_PATTERN = re.compile(r"[a-z][a-z0-9+.-]*://\S*", re.IGNORECASE)


def learn(data: Any, state: str | os.PathLike[str] | None = None, **settings: Any) -> Archive:
    """Learn `data` as `nid-stream run` would, and return the archive.

    Parameters
    ----------
    data : data frame, iterable, str or path
        A data frame of articles; texts, dicts of fields or `Record`s; or one or more sources, as
        the command takes them. Feeds and Kafka are read to their end, unless `follow` is set.
    state : str or path, optional
        The state directory to create or resume. The default is a temporary directory, which is
        deleted when the returned archive is garbage collected.
    **settings
        The parameters of `TopicModel` except `tokenizer`, and the options of `nid-stream run` with
        underscores for hyphens, such as `text_field`.

    Returns
    -------
    Archive
        The state's articles, stories, topics and events. `Archive` lists the result columns.

    Examples
    --------
    >>> import nid_stream
    >>> records = [
    ...     {"title": "Ferry strike", "copy": "Crews walked out.", "time": "2024-03-01"},
    ...     {"title": "Rates rise", "copy": "The bank cited prices.", "time": "2024-03-02"},
    ... ]
    >>> archive = nid_stream.learn(records, n_topics=2, text_field="copy")
    >>> archive.snapshot.documents["read"]
    2
    >>> [row["title"] for row in archive.article_rows()]
    ['Rates rise', 'Ferry strike']
    """
    config = parse_learn_keywords(settings)
    if state is not None:
        return _run_daemon(data, Path(state).expanduser(), config)
    state_directory = Path(tempfile.mkdtemp(prefix="nid-stream-"))
    try:
        archive = _run_daemon(data, state_directory, config)
    except BaseException:
        shutil.rmtree(state_directory, ignore_errors=True)
        raise
    weakref.finalize(archive, shutil.rmtree, state_directory, ignore_errors=True)
    return archive


def _run_daemon(data: Any, state_directory: Path, config: RunConfig) -> Archive:
    objects: list[Any] = [data] if isinstance(data, str | os.PathLike) else to_list(data)
    addresses = list(map(os.fspath, objects)) if _is_source_input(data, objects) else []
    if config.run.follow and not addresses:
        raise NidStreamError("follow needs a source that can grow, such as a file or a feed")

    def create_memory_sources(read_options: ReadOptions) -> list[Source]:
        return [InMemorySource(read_objects(objects, read_options))]

    # A second Ctrl-C exits the command immediately, but here it would kill the user's session.
    stop_signal = StopSignal(grace_seconds=math.inf)
    is_main_thread = threading.current_thread() is threading.main_thread()
    make_sources = None if addresses else create_memory_sources
    with stop_signal if is_main_thread else contextlib.nullcontext():
        connection = load_connection({})
        runner = Runner(state_directory, addresses, config, connection, stop_signal, make_sources)
        is_complete = runner.run()
    # Ctrl-C is the normal end of a live run. Re-raise any other signal for its own handler.
    signal_number = stop_signal.signal_number
    if signal_number is not None and not (is_complete and signal_number == signal.SIGINT):
        signal.raise_signal(signal_number)
    return Archive(state_directory)


def _is_source_input(data: Any, objects: list[Any]) -> bool:
    """Return whether `data` is sources, not texts. In a list, all non-sources must be one word."""
    if not isinstance(data, list | tuple):
        return isinstance(data, str | os.PathLike) or _is_path_list(objects)
    return any(map(_is_source_address, objects[:100])) and all(
        _is_source_address(item) or _is_one_word(item) for item in objects
    )


def _is_path_list(objects: list[Any]) -> bool:
    return bool(objects) and all(isinstance(item, os.PathLike) for item in objects)


def _is_source_address(value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    path = os.path.expanduser(value)  # noqa: PTH111
    if _URL_PATTERN.fullmatch(value) or os.path.exists(path):  # noqa: PTH110
        return True
    # A missing file is a source too, so that it raises instead of being learned as a text.
    return _is_one_word(value) and (
        (get_format_suffix(value) in FORMAT_BY_SUFFIX and "://" not in value)
        or value.endswith("/*")
        or ("*" in value and any(glob.iglob(path)))  # noqa: PTH207
    )


def _is_one_word(value: Any) -> bool:
    return isinstance(value, str) and len(value.split(maxsplit=1)) == 1
