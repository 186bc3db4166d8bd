"""Read settings from arguments, the environment and the config file, in that order of priority."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nid_stream.config.commands import LogSettings, PathSettings
from nid_stream.config.model import ModelSettings
from nid_stream.config.run import RunConfig
from nid_stream.config.schema import ENVIRONMENT_PREFIX, Setting
from nid_stream.errors import NidStreamError

type ConfigFile = Mapping[str, Any]
"""The unparsed values of a config file, by `Setting.config_key`."""

CONFIG_FILE_SETTINGS = (
    *PathSettings.get_declarations(),
    *RunConfig.get_declarations(),
    *LogSettings.get_declarations(),
)
"""The settings at the top level of a config file, other than `sources`."""


def read_config_file(path: str | None, kafka_settings: Iterable[Setting]) -> ConfigFile:
    """Read the TOML file at `path` or NID_STREAM_CONFIG, if either is set, and validate its keys.

    Hyphens in keys become underscores. The [kafka] table, which `kafka_settings` declares, is
    flattened into `kafka_*` keys.
    """
    if not (path := path or os.environ.get(ENVIRONMENT_PREFIX + "CONFIG")):
        return {}
    try:
        document = tomllib.loads(Path(path).expanduser().read_text("utf-8-sig"))
    except ValueError as error:
        raise NidStreamError(f"{path} is not a TOML file: {error}") from None
    kafka_table = document.pop("kafka", {})
    if not isinstance(kafka_table, dict):
        raise NidStreamError(f"kafka in {path} must be a table with the header [kafka]")
    document |= {f"kafka_{key}": value for key, value in kafka_table.items()}
    values = {key.replace("-", "_"): value for key, value in document.items()}
    valid_keys = [setting.config_key for setting in (*CONFIG_FILE_SETTINGS, *kafka_settings)]
    validate_names(values, ["sources", *valid_keys], f"in {path}")
    return values


def validate_names(names: Iterable[str], valid_names: Iterable[str], location: str) -> None:
    """Raise `NidStreamError` for the first of `names` that is not valid, with the closest match."""
    choices = list(valid_names)
    for name in names:
        if name not in choices:
            matches = difflib.get_close_matches(name, choices, 1)
            hint = f": did you mean {matches[0]}?" if matches else ""
            raise NidStreamError(f"there is no setting {name} {location}{hint}")


def collect_overrides(
    settings: Iterable[Setting], arguments: Mapping[str, Any], config_file: ConfigFile | None = None
) -> dict[str, Any]:
    """Return, by name, the parsed value of each of `settings` that the user has set.

    `arguments` holds the command-line values by name, with None for an absent option. If
    `config_file` is None, the environment is not read either.
    """
    overrides = {}
    for setting in settings:
        if (value := arguments.get(setting.name)) is not None:
            label = setting.flag
            if setting.separator is not None:
                value = setting.separator.join(value)
        elif config_file is None:
            continue
        elif not setting.config_only and (value := os.environ.get(setting.environment_variable)):
            label = setting.environment_variable
        elif setting.config_key in config_file:
            value = config_file[setting.config_key]
            label = f"{setting.config_key} in the config file"
        else:
            continue
        overrides[setting.name] = setting.parse_value(value, label)
    return overrides


def load_model_settings(arguments: Mapping[str, Any], config_file: ConfigFile) -> ModelSettings:
    """Return the model's settings, with the contents of `--stop-words-file` in `stop_words`."""
    settings = ModelSettings.from_overrides(
        collect_overrides(ModelSettings.get_declarations(), arguments, config_file)
    )
    paths = PathSettings.from_overrides(
        collect_overrides(PathSettings.get_declarations("stop_words_file"), arguments, config_file)
    )
    for word in settings.stop_words:
        if "/" in word or word.endswith(".txt"):
            raise NidStreamError(f"--stop-words takes words: for {word}, use --stop-words-file")
    if not paths.stop_words_file:
        return settings
    try:
        lines = Path(paths.stop_words_file).read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise NidStreamError(f"{paths.stop_words_file} is not UTF-8 text") from None
    words = [*settings.stop_words, *(line for line in lines if not line.startswith("#"))]
    return settings.apply_overrides(ModelSettings.from_raw_values(stop_words=",".join(words)))


def load_source_addresses(arguments: Sequence[str], config_file: ConfigFile) -> list[str]:
    """Return the distinct SOURCE `arguments`, or else those of the environment or config file."""
    environment_addresses = os.environ.get(ENVIRONMENT_PREFIX + "SOURCES", "").split()
    addresses = list(arguments) or environment_addresses or config_file.get("sources", [])
    addresses = [addresses] if isinstance(addresses, str) else addresses
    if not isinstance(addresses, list) or not all(isinstance(item, str) for item in addresses):
        raise NidStreamError("sources in the config file must be a list of strings")
    if not addresses:
        raise NidStreamError(
            "a source is required: a file, directory, glob, -, kafka:// or feed address"
        )
    return list(dict.fromkeys(addresses))


def parse_learn_keywords(keywords: Mapping[str, Any]) -> RunConfig:
    """Parse the keywords of `nid_stream.learn`, each a setting's name or its config key.

    `stop_at_end` defaults to True, unless `follow` is set.
    """
    settings = {
        keyword: setting
        for setting in RunConfig.get_declarations()
        for keyword in (setting.name, setting.config_key)
    }
    validate_names(keywords, settings, "for learn()")
    overrides = {
        settings[keyword].name: settings[keyword].parse_value(
            os.fspath(value) if isinstance(value, os.PathLike) else value, keyword
        )
        for keyword, value in keywords.items()
    }
    config = RunConfig.from_overrides({"stop_at_end": not overrides.get("follow"), **overrides})
    if config.run.follow and config.run.stop_at_end:
        raise NidStreamError("follow and stop_at_end are mutually exclusive")
    return config
