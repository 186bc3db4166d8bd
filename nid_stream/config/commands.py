"""The settings of individual commands, and of logging.

Never rename a field: each name determines an option in the manual, unless it sets `option`.
"""

import dataclasses

from nid_stream.config.addresses import LOOPBACK_HOST, parse_port
from nid_stream.config.model import MAX_TOPICS, parse_prior
from nid_stream.config.parsers import (
    make_choice_parser,
    make_integer_parser,
    make_list_parser,
    parse_path,
)
from nid_stream.config.run import declare_token_setting
from nid_stream.config.schema import Settings, declare_setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class PathSettings(Settings):
    """The paths that commands take as options. `learn` has no such keywords."""

    state: str | None = declare_setting(
        None, "the directory for checkpoints and snapshots", parse_path, metavar="DIR"
    )
    stop_words_file: str | None = declare_setting(
        None, "a file of additional words to ignore, one per line", parse_path
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class LogSettings(Settings):
    """The logging of `run` and `backfill`."""

    log_format: str = declare_setting(
        "text", "the log format: text, json", make_choice_parser("text", "json")
    )
    log_level: str = declare_setting(
        "info",
        "the minimum level to log: info, debug, warning, error",
        make_choice_parser("info", "debug", "warning", "error"),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class BackfillSettings(Settings):
    """The cluster and the sharding of `backfill`."""

    workers: int | None = declare_setting(
        None,
        "the number of local single-threaded workers; by default one per core",
        make_integer_parser(1, 1024),
    )
    scheduler: str | None = declare_setting(
        None, "use the Dask cluster at this address instead", str
    )
    shard_count: int | None = declare_setting(
        None,
        "the approximate number of shards per source; by default one per worker, or more for a "
        "large archive",
        make_integer_parser(1, 100_000),
        option="share_count",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ServerSettings(Settings):
    """The listen address and the access token of `serve`."""

    host: str = declare_setting(
        LOOPBACK_HOST, "the address to listen on; a non-loopback address requires a token", str
    )
    port: int = declare_setting(8000, "the port to listen on, or 0 for any free port", parse_port)
    token: str | None = declare_token_setting()


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluationSettings(Settings):
    """The parameter grid and the sample size of `evaluate`."""

    topic_counts: tuple[int, ...] = declare_setting(
        "5,10,20,50,100",
        "the comma-separated topic counts to evaluate",
        make_list_parser(make_integer_parser(1, MAX_TOPICS)),
        option="topics",
    )
    priors: tuple[str, ...] = declare_setting(
        "auto,dirichlet,stable",
        "the comma-separated priors to evaluate",
        make_list_parser(parse_prior),
    )
    max_documents: int = declare_setting(
        30_000,
        "the maximum number of documents; a longer input is sampled uniformly",
        make_integer_parser(100, 10_000_000),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class DemoSettings(Settings):
    """The replay rate of `demo`."""

    rate: int = declare_setting(
        25, "articles per second, with --serve", make_integer_parser(1, 1_000_000)
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class TopicListSettings(Settings):
    """The output of `topics`."""

    words: int = declare_setting(
        10, "the number of words and phrases to print per topic", make_integer_parser(1, 25)
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportSettings(Settings):
    """The output of `export`."""

    words: int = declare_setting(
        1000, "the maximum number of words to write per topic", make_integer_parser(1, 10**9)
    )
