"""Sanitize document text for terminal output, so that it cannot inject control sequences."""

import json
import re
from typing import Any

import orjson

_CONTROL_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")
_NON_ASCII_PATTERN = re.compile("[^\x00-\x7e]+")


def sanitize_line(text: str) -> str:
    r"""Replace line breaks, escape codes and direction overrides with spaces.

    >>> sanitize_line("rates\x1b[2J\nrise")
    'rates [2J rise'
    """
    return _CONTROL_PATTERN.sub(" ", text)


def format_json_line(value: Any) -> str:
    r"""Return `value` as one line of ASCII-only JSON, which is safe in any output encoding.

    >>> format_json_line({"label": "é"})
    '{"label":"\\u00e9"}\n'
    """
    try:
        line = orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE).decode()
    except TypeError:  # orjson rejects lone surrogates.
        return (
            json.dumps(value, default=lambda fragment: orjson.loads(orjson.dumps(fragment))) + "\n"
        )
    if line.isascii():
        return line
    return _NON_ASCII_PATTERN.sub(lambda match: json.dumps(match[0])[1:-1], line)
