"""Add argparse options for declared settings, and convert the parsed arguments to settings."""

import argparse
import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nid_stream.cli import logs
from nid_stream.config import loading
from nid_stream.config.commands import LogSettings, PathSettings
from nid_stream.config.kafka import CONNECTION_SETTINGS, load_connection
from nid_stream.config.loading import ConfigFile
from nid_stream.config.model import ModelSettings
from nid_stream.config.parsers import parse_boolean
from nid_stream.config.reading import ReadOptions
from nid_stream.config.run import OutputSettings, RunConfig, RunSettings
from nid_stream.config.schema import Setting, Settings
from nid_stream.errors import NidStreamError

RUN_OPTION_GROUPS = {
    "the run": (*PathSettings.get_declarations("state"), *RunSettings.get_declarations()),
    "the model": (
        *ModelSettings.get_declarations(),
        *PathSettings.get_declarations("stop_words_file"),
    ),
    "reading": ReadOptions.get_declarations(),
    "publishing": OutputSettings.get_declarations(),
    "logs": LogSettings.get_declarations(),
}
"""The options of `run`, by their heading in `--help`."""


class RunArguments(NamedTuple):
    """The parsed arguments that `run` and `backfill` share."""

    state_directory: Path
    addresses: list[str]
    config: RunConfig
    connection: dict[str, Any]


def add_settings(
    parser: argparse.ArgumentParser, settings: Iterable[Setting], title: str | None = None
) -> None:
    """Add an option for each setting, under the heading `title`."""
    group = parser.add_argument_group(title) if title else parser
    for setting in settings:
        if setting.config_only:
            continue
        help_text = setting.help.replace("%", "%%")
        is_numeric = isinstance(setting.default, int | float)
        metavar = "N" if is_numeric else setting.config_key.split("_")[-1].upper()
        keywords: dict[str, Any] = {"metavar": setting.metavar or metavar}
        if setting.parser is parse_boolean:
            action = argparse.BooleanOptionalAction if setting.default else "store_true"
            keywords = {"action": action}
            help_text += " (default: on)" if setting.default else ""
        elif setting.separator is not None:
            keywords["action"] = "append"
        elif setting.default is not None:
            help_text += f" (default: {setting.default})"
        group.add_argument(
            setting.flag, dest=setting.name, default=None, help=help_text, **keywords
        )


def add_config_option(parser: argparse.ArgumentParser) -> None:
    """Add `--config`."""
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings")


def read_config_file(arguments: argparse.Namespace) -> ConfigFile:
    """Read the file that `--config` or the environment names."""
    return loading.read_config_file(arguments.config, CONNECTION_SETTINGS)


def load_settings[Group: Settings](
    group: type[Group], arguments: argparse.Namespace, config_file: ConfigFile | None = None
) -> Group:
    """Return a group of settings. Without `config_file`, the environment is not read either."""
    overrides = loading.collect_overrides(group.get_declarations(), vars(arguments), config_file)
    return group.from_overrides(overrides)


def configure_run(
    arguments: argparse.Namespace, option_groups: Mapping[str, Iterable[Setting]]
) -> RunArguments:
    """Configure logging, and load the settings in `option_groups`, the sources and Kafka's."""
    # The first call applies the log format to errors in the config file.
    logs.configure_logging(**load_settings(LogSettings, arguments, {}).to_dict())
    config_file = read_config_file(arguments)
    logs.configure_logging(**load_settings(LogSettings, arguments, config_file).to_dict())
    settings = [setting for group in option_groups.values() for setting in group]
    overrides = loading.collect_overrides(settings, vars(arguments), config_file)
    model = loading.load_model_settings(vars(arguments), config_file)
    config = dataclasses.replace(RunConfig.from_overrides(overrides), model=model)
    addresses = loading.load_source_addresses(arguments.sources, config_file)
    if not (state_directory := PathSettings.from_overrides(overrides).state):
        raise NidStreamError("a state directory is required: pass --state DIR")
    return RunArguments(Path(state_directory), addresses, config, load_connection(config_file))
