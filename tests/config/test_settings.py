import argparse
import dataclasses
import inspect
import pickle

import pytest

from nid_stream import NidStreamError, TopicModel
from nid_stream.cli import options
from nid_stream.config.loading import collect_overrides, parse_learn_keywords
from nid_stream.config.model import ModelSettings
from nid_stream.config.parsers import make_integer_parser
from nid_stream.config.reading import ReadOptions
from nid_stream.config.run import OutputSettings, RunConfig, RunSettings, SavedOptions
from nid_stream.config.schema import Settings, declare_setting

PINNED_NAMES = {
    ModelSettings: "n_topics subjects half_life prior refine damping seed stop_words deduplicate "
    "max_words refresh_every stories",
    ReadOptions: "format encoding text_field title_field time_field id_field link_field "
    "outlet_field date_order poll_interval",
    OutputSettings: "publish shares events refresh_interval checkpoint_interval keep_snapshots "
    "keep_articles group",
    RunSettings: "follow stop_at_end serve token notify notify_age skip_unusable retry_time "
    "stuck_time",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExampleSettings(Settings):
    row_count: int = declare_setting(1, "the number of rows", make_integer_parser(1, 9))
    tables: tuple = declare_setting((), "an array of tables", tuple, config_only=True, secret=True)


def load_example_settings(argv, config_file):
    parser = argparse.ArgumentParser()
    options.add_settings(parser, ExampleSettings.get_declarations())
    return options.load_settings(ExampleSettings, parser.parse_args(argv), config_file)


@pytest.mark.parametrize("group", PINNED_NAMES)
def test_saved_and_documented_names_are_pinned(group):
    assert set(group().to_dict()) == set(PINNED_NAMES[group].split())


def test_model_settings_match_the_parameters_and_saved_keys_of_the_model():
    names = set(PINNED_NAMES[ModelSettings].split())
    assert set(inspect.signature(TopicModel).parameters) == names | {"tokenizer"}
    assert set(TopicModel()._pipeline.get_state()["settings"]) == names


def test_setting_names_are_unique_across_the_groups_of_a_run():
    names = [setting.name for setting in RunConfig.get_declarations()]
    assert len(names) == len(set(names))


def test_saved_options_round_trip_with_pinned_keys():
    saved = {
        "format": "csv",
        "text_field": None,
        "publish": None,
        "keep_snapshots": 100,
        "sources": "0123abcd",
        "half_life_settled": True,
        "has_receivers": True,
    }
    assert SavedOptions.from_dict(saved).to_dict() == saved
    assert SavedOptions().to_dict() == {}


def test_an_explicit_default_replaces_a_saved_value():
    saved = OutputSettings(keep_snapshots=5, keep_articles=7)
    merged = saved.apply_overrides(OutputSettings.from_raw_values(keep_snapshots="100"))
    assert merged.get_overrides() == {"keep_snapshots": 100, "keep_articles": 7}
    assert merged.remove_overrides("keep_articles").get_overrides() == {"keep_snapshots": 100}


def test_priority_is_arguments_then_environment_then_config_file(monkeypatch):
    assert load_example_settings([], {}).get_overrides() == {}
    assert load_example_settings([], {"row_count": 2}).row_count == 2
    monkeypatch.setenv("NID_STREAM_ROW_COUNT", "3")
    assert load_example_settings([], {"row_count": 2}).row_count == 3
    assert load_example_settings(["--row-count", "4"], {"row_count": 2}).row_count == 4
    assert load_example_settings([], None).row_count == 1


def test_a_config_only_setting_has_no_option_or_environment_variable(monkeypatch):
    monkeypatch.setenv("NID_STREAM_TABLES", "ignored")
    assert load_example_settings([], {"tables": [{"a": 1}]}).tables == ({"a": 1},)
    with pytest.raises(SystemExit):
        load_example_settings(["--tables", "a"], {})


def test_secret_values_are_omitted_from_errors_and_repr():
    with pytest.raises(NidStreamError, match="tables in the config file") as raised:
        collect_overrides(ExampleSettings.get_declarations(), {}, {"tables": 12345})
    assert "12345" not in str(raised.value)
    assert "swordfish" not in repr(parse_learn_keywords({"token": "swordfish"}))


def test_a_string_default_is_parsed():
    assert RunSettings().notify_age == 2 * 86400


def test_a_config_survives_pickling():
    config = parse_learn_keywords({"topics": 20, "text_field": "body"})
    restored = pickle.loads(pickle.dumps(config))
    assert restored == config
    assert restored.model.get_overrides() == {"n_topics": 20}
