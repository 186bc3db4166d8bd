"""Kafka connection settings and their validation. This module imports no Kafka client."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from nid_stream.config.addresses import KAFKA_SCHEME, Address, parse_address
from nid_stream.config.loading import ConfigFile, collect_overrides, validate_names
from nid_stream.config.parsers import make_choice_parser, parse_boolean
from nid_stream.config.schema import ENVIRONMENT_PREFIX, Setting
from nid_stream.errors import NidStreamError


def _parse_kafka_addresses(addresses: Iterable[str]) -> list[Address]:
    return [parse_address(item) for item in addresses if item.lower().startswith(KAFKA_SCHEME)]


def validate_distinct_topics(sources: Iterable[str], outputs: Iterable[str] = ()) -> None:
    """Raise if a topic is in `sources` twice, or also in `outputs`, under any of its addresses."""
    source_addresses = _parse_kafka_addresses(sources)
    output_addresses = _parse_kafka_addresses(outputs)
    for first, second in itertools.combinations(source_addresses, 2):
        if first.is_same_topic(second):
            raise NidStreamError(f"{first} and {second} are the same topic: name it once")
    for first, second in itertools.product(source_addresses, output_addresses):
        if first.is_same_topic(second):
            raise NidStreamError(f"{first} cannot be both a source and an output")


def _parse_version(value: Any) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+(\.\d+){1,2}", str(value)):
        raise ValueError('must be a version such as "2.3"')
    return tuple(map(int, str(value).split(".")))


def _parse_extensions(value: Any) -> tuple[tuple[str, ...], ...]:
    matches = [
        re.fullmatch(r"\s*([A-Za-z]+)\s*=\s*([!-~]+)\s*", pair) for pair in str(value).split(",")
    ]
    if not all(matches):
        raise ValueError('must be of the form "name=value,name=value"')
    return tuple(pair.groups() for pair in matches if pair)


def _create_setting(name: str, description: str, parse: Callable[[Any], Any] = str) -> Setting:
    return Setting(name, None, description, parse, option=f"kafka_{name}")


_PASSWORD_SETTINGS = ("sasl_plain_username", "sasl_plain_password")
_MECHANISM_SETTINGS = {
    "PLAIN": _PASSWORD_SETTINGS,
    "SCRAM-SHA-256": _PASSWORD_SETTINGS,
    "SCRAM-SHA-512": _PASSWORD_SETTINGS,
    "OAUTHBEARER": ("sasl_oauth_token_url", "sasl_oauth_client_id", "sasl_oauth_client_secret"),
    "AWS_MSK_IAM": (),
}
"""The settings that each SASL mechanism requires."""

# No parser may reject a password, since the error message includes the value.
CONNECTION_SETTINGS = (
    _create_setting(
        "security_protocol",
        "the security protocol",
        make_choice_parser("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    ),
    _create_setting(
        "sasl_mechanism", "the SASL mechanism", make_choice_parser(*_MECHANISM_SETTINGS)
    ),
    _create_setting("sasl_plain_username", "the SASL username"),
    _create_setting("sasl_plain_password", "the SASL password"),
    _create_setting("sasl_oauth_token_url", "the OAuth token endpoint"),
    _create_setting("sasl_oauth_client_id", "the OAuth client id"),
    _create_setting("sasl_oauth_client_secret", "the OAuth client secret"),
    _create_setting("sasl_oauth_scope", "the OAuth scope to request"),
    _create_setting("sasl_oauth_token_file", "a token file, used instead of the token endpoint"),
    _create_setting(
        "sasl_oauth_extensions", "SASL extensions to send with the token", _parse_extensions
    ),
    _create_setting("ssl_cafile", "the CA certificates to trust instead of the system's"),
    _create_setting("ssl_certfile", "the client's certificate"),
    _create_setting("ssl_keyfile", "the client's key"),
    _create_setting("ssl_password", "the password of ssl_keyfile"),
    _create_setting(
        "ssl_check_hostname", "check the broker's name against its certificate", parse_boolean
    ),
    _create_setting("schema_registry_url", "the schema registry, for values in Avro"),
    _create_setting("schema_registry_username", "the registry's user or API key"),
    _create_setting("schema_registry_password", "the registry's password or API secret"),
    _create_setting(
        "schema_registry_cafile", "additional CA certificates to trust for the registry"
    ),
    _create_setting(
        "api_version", "the protocol version, if it cannot be negotiated", _parse_version
    ),
)


def validate_connection(connection: Mapping[str, Any]) -> None:
    """Raise for a setting that `security_protocol` would ignore, or for incomplete credentials."""
    protocol = connection.get("security_protocol", "PLAINTEXT")
    for name in connection:
        layer = name.partition("_")[0].upper()
        if layer in ("SSL", "SASL") and layer not in protocol.split("_"):
            raise NidStreamError(f"Kafka's {name} is set, but its security_protocol is {protocol}")
    mechanism = connection.get("sasl_mechanism", "")
    has_token = mechanism == "OAUTHBEARER" and "sasl_oauth_token_file" in connection
    if protocol.startswith("SASL") and not mechanism:
        raise NidStreamError(f"Kafka's security_protocol {protocol} needs sasl_mechanism")
    if mechanism == "AWS_MSK_IAM" and protocol != "SASL_SSL":
        raise NidStreamError(f"Kafka's sasl_mechanism {mechanism} needs security_protocol SASL_SSL")
    for name in () if has_token else _MECHANISM_SETTINGS.get(mechanism, ()):
        if name not in connection:
            raise NidStreamError(f"Kafka's sasl_mechanism {mechanism} needs {name}")


def load_connection(config_file: ConfigFile) -> dict[str, Any]:
    """Return the validated connection settings from the environment and `config_file`.

    None of them is a command-line option, since other users can read a process's arguments.
    """
    prefix = ENVIRONMENT_PREFIX + "KAFKA_"
    variables = [name for name in os.environ if name.startswith((prefix + "S", prefix + "A"))]
    # Kubernetes exports NAME_SERVICE_HOST and similar variables for each service.
    variables = [name for name in variables if not name.startswith(prefix + "SERVICE_")]
    valid_variables = [setting.environment_variable for setting in CONNECTION_SETTINGS]
    validate_names(variables, valid_variables, "in the environment")
    connection = collect_overrides(CONNECTION_SETTINGS, {}, config_file)
    validate_connection(connection)
    return connection
