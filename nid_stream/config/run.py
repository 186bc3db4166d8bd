"""The settings of a run, and the subset that its checkpoints store."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from nid_stream.config.addresses import parse_address, parse_listen_address, parse_notification_urls
from nid_stream.config.model import ModelSettings
from nid_stream.config.parsers import make_integer_parser, parse_boolean, parse_path, parse_seconds
from nid_stream.config.reading import ReadOptions
from nid_stream.config.schema import Setting, Settings, declare_setting
from nid_stream.errors import NidStreamError

_DISABLED_VALUES = ("off", "")


def _parse_topic_address(value: Any) -> str | None:
    if value in _DISABLED_VALUES:
        return None
    try:
        return str(parse_address(str(value)))
    except NidStreamError:
        raise ValueError("must be kafka://HOST:PORT/TOPIC, with no user or password") from None


def _parse_destination(content_name: str, expected_prefix: bytes, value: Any) -> str | None:
    """Parse a Kafka address, or the path of a file that is new or starts with `expected_prefix`."""
    if value in _DISABLED_VALUES or "://" in str(value):
        return _parse_topic_address(value)
    path = Path(parse_path(value)).resolve()
    if value == "-" or not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise ValueError("must be a kafka:// address, or a file in an existing directory")
    if path.exists():
        with path.open("rb") as file:
            if not expected_prefix.startswith(file.read(len(expected_prefix))):
                raise ValueError(f"must be a new file, or one that contains {content_name}")
    return str(path)


def _parse_consumer_group(value: Any) -> str | None:
    if not re.fullmatch(r"\S{0,249}", str(value)):
        raise ValueError("must be a name without spaces")
    return str(value) or None


def _parse_article_limit(value: Any) -> int:
    if str(value).lower() in ("off", "false"):
        return 0
    try:
        return make_integer_parser(0, 10**9)(value)
    except ValueError:
        raise ValueError("must be a number of articles up to 1,000,000,000, or off") from None


def declare_token_setting() -> Any:
    """Return the field for `--token`, which `run` and `serve` share."""
    return declare_setting(
        None,
        "the access token that clients must send; NID_STREAM_TOKEN keeps it out of process lists",
        str,
        secret=True,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunSettings(Settings):
    """The settings that apply to one run, and are not saved.

    Never rename a field: each name is an option in the manual and a keyword of `learn`.
    """

    follow: bool = declare_setting(False, "wait for more lines and new files", parse_boolean)
    stop_at_end: bool = declare_setting(
        False, "exit once Kafka topics and feeds have been read", parse_boolean
    )
    serve: tuple[str, int] | None = declare_setting(
        None, "serve the live dashboard on [HOST:]PORT", parse_listen_address, metavar="[HOST:]PORT"
    )
    token: str | None = declare_token_setting()
    notify: Sequence[str] = declare_setting(
        (),
        "send alerts to this webhook or Apprise URL; repeatable, and never saved",
        parse_notification_urls,
        metavar="URL",
        separator=", ",
        secret=True,
    )
    notify_age: float = declare_setting(
        "2d",
        "send no alert for news that is older than this when it is read",
        parse_seconds,
        metavar="TIME",
    )
    skip_unusable: bool = declare_setting(
        False, "never pause a source, even if most of its records are rejected", parse_boolean
    )
    retry_time: float = declare_setting(
        30, "seconds for which a finite run retries after an error", parse_seconds, metavar="TIME"
    )
    stuck_time: float = declare_setting(
        300,
        "seconds that one step may take before the health check fails",
        parse_seconds,
        metavar="TIME",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class OutputSettings(Settings):
    """Where and how often a run writes. Overrides are saved, and apply to later runs.

    Never rename a field: each name is a key in checkpoints and an option in the manual.
    """

    publish: str | None = declare_setting(
        None,
        "also send each snapshot to kafka://HOST:PORT/TOPIC, or off",
        _parse_topic_address,
        metavar="URL",
    )
    shares: str | None = declare_setting(
        None,
        "send each document's topic shares to a kafka:// address or a JSON Lines file, or off",
        functools.partial(_parse_destination, "shares", b'{"key":'),
        metavar="DESTINATION",
    )
    events: str | None = declare_setting(
        None,
        "send every event to a kafka:// address or a JSON Lines file, or off",
        functools.partial(_parse_destination, "events", b'{"kind":'),
        metavar="DESTINATION",
    )
    refresh_interval: float = declare_setting(
        10, "seconds before a new document is published", parse_seconds, metavar="TIME"
    )
    checkpoint_interval: float = declare_setting(
        60, "maximum seconds before a change is saved", parse_seconds, metavar="TIME"
    )
    keep_snapshots: int = declare_setting(
        100, "the number of snapshot versions to retain", make_integer_parser(1, 100_000)
    )
    keep_articles: int = declare_setting(
        5_000_000, "the number of articles that the archive retains, or off", _parse_article_limit
    )
    group: str | None = declare_setting(
        None,
        "the Kafka consumer group for offsets; by default one unique to the state directory",
        _parse_consumer_group,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig:
    """All the settings passed to one run or backfill, before saved options are applied."""

    run: RunSettings = dataclasses.field(default_factory=RunSettings)
    model: ModelSettings = dataclasses.field(default_factory=ModelSettings)
    reading: ReadOptions = dataclasses.field(default_factory=ReadOptions)
    output: OutputSettings = dataclasses.field(default_factory=OutputSettings)

    @staticmethod
    def get_declarations() -> tuple[Setting, ...]:
        """Return the declarations of all four groups."""
        groups = (RunSettings, ModelSettings, ReadOptions, OutputSettings)
        return tuple(setting for group in groups for setting in group.get_declarations())

    @classmethod
    def from_overrides(cls, overrides: Mapping[str, Any]) -> Self:
        """Distribute parsed `overrides`, keyed by setting name, among the groups."""
        return cls(
            run=RunSettings.from_overrides(overrides),
            model=ModelSettings.from_overrides(overrides),
            reading=ReadOptions.from_overrides(overrides),
            output=OutputSettings.from_overrides(overrides),
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SavedOptions:
    """The options that a checkpoint stores. The model stores its own settings.

    The saved form is one flat mapping, which has only the overrides and the flags that are set.
    Never change the keys that `to_dict` writes.
    """

    reading: ReadOptions = dataclasses.field(default_factory=ReadOptions)
    output: OutputSettings = dataclasses.field(default_factory=OutputSettings)
    sources_digest: str | None = None
    """A hash of the source addresses to which `reading.format` and `reading.encoding` apply."""
    is_half_life_set: bool = False
    """Whether the user or a live run has set the half-life, so that no later run applies one."""
    has_receivers: bool = False
    """Whether alerts are queued: true from a run with `--notify URL` until `--notify off`."""

    def to_dict(self) -> dict[str, Any]:
        """Return the saved form."""
        metadata = {
            "sources": self.sources_digest,
            "half_life_settled": self.is_half_life_set,
            "has_receivers": self.has_receivers,
        }
        overrides = self.reading.get_overrides() | self.output.get_overrides()
        return overrides | {key: value for key, value in metadata.items() if value}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """Restore the options from the result of `to_dict`."""
        return cls(
            reading=ReadOptions.from_overrides(saved),
            output=OutputSettings.from_overrides(saved),
            sources_digest=saved.get("sources"),
            is_half_life_set=bool(saved.get("half_life_settled")),
            has_receivers=bool(saved.get("has_receivers")),
        )
