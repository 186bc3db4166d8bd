"""Remove passwords and secret keys from URLs before they are logged or stored."""

import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote

_ADDRESS_PATTERN = re.compile(r"([a-z][a-z0-9+.-]{0,30}://)(\S*?)([:,]?)(?=\s|$)", re.IGNORECASE)
_HOST_PATTERN = re.compile(r"(?:[\w.-]*|\[[\da-fA-F:]+\])(?::\d{1,5})?(?:[/?#]|$)")
_PATH_TOKEN_PATTERN = re.compile(r"[\w=%+~-]{12,}")
_QUERY_VALUE_PATTERN = re.compile(r"(^|[&;])([\w.\[\]-]{1,24}=)?[^&;]*")
_SECRET_NAME_PATTERN = re.compile(
    r"key$|token|secret|pass|pwd|auth$|sig|credential|access|session", re.I
)
_CHARACTER_RUN_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_MIN_SECRET_LENGTH = 6


def redact_urls(text: str) -> str:
    """Mask the user, password, query values and key-like path tokens of each URL in `text`.

    >>> redact_urls("cannot read https://ann:pw@example.org/feed.xml?key=abc")
    'cannot read https://***@example.org/feed.xml?key=***'
    """
    return _ADDRESS_PATTERN.sub(_redact_address, text)


def _redact_address(match: re.Match[str]) -> str:
    scheme, remainder, punctuation = match.groups()
    # Passwords often contain unescaped "/", "?" and "#", so the host follows the last "@".
    at_sign = ""
    if not _HOST_PATTERN.match(remainder):
        _, at_sign, remainder = remainder.rpartition("@")
    location, question_mark, query = remainder.partition("#")[0].partition("?")
    host, slash, path = location.partition("/")
    if scheme.lower().startswith("http"):
        path = _PATH_TOKEN_PATTERN.sub(
            lambda token_match: "***" if _may_be_secret(token_match[0]) else token_match[0], path
        )
    query = _QUERY_VALUE_PATTERN.sub(r"\1\2***", query) if query else ""
    credentials = "***@" if at_sign else ""
    return f"{scheme}{credentials}{host}{slash}{path}{question_mark}{query}{punctuation}"


def build_secret_redactor(addresses: Iterable[str]) -> Callable[[str], str]:
    """Return a function that masks the secrets of `addresses` wherever they occur in a text.

    An uncertain secret is masked only after "=", so that words in link paths are preserved.

    >>> address = "https://example.org/artificialintelligence/rss?token=opensesame"
    >>> redact_secrets = build_secret_redactor([address])
    >>> redact_secrets("https://example.org/artificialintelligence/1?t=opensesame")
    'https://example.org/artificialintelligence/1?t=***'
    """
    patterns = {
        re.escape(variant) if is_certain else f"(?<==){re.escape(variant)}"
        for address in addresses
        for secret, is_certain in _find_secrets(address)
        if len(decoded_secret := unquote(secret)) >= _MIN_SECRET_LENGTH
        for variant in (
            secret,
            decoded_secret,
            quote(decoded_secret),
            quote(decoded_secret, safe=""),
            quote_plus(decoded_secret),
        )
    }
    if not patterns:
        return str
    secret_pattern = re.compile("|".join(sorted(patterns, key=len, reverse=True)), re.IGNORECASE)
    return lambda text: secret_pattern.sub("***", text)


def _find_secrets(address: str) -> Iterator[tuple[str, bool]]:
    """Yield `(token, is_certain)` for each token of `address` that may be a secret."""
    location, _, query = address.partition("://")[2].partition("#")[0].partition("?")
    host, _, path = location.partition("/")
    yield host.rpartition("@")[0].rpartition(":")[2], True
    for token in filter(_may_be_secret, _PATH_TOKEN_PATTERN.findall(path)):
        yield token, _is_random(token)
    for pair in re.split("[&;]", query):
        name, equals, value = pair.partition("=")
        name, value = (name, value) if equals and value.strip("=") else ("", pair)
        if _SECRET_NAME_PATTERN.search(name) or _is_random(value):
            yield value, True
        elif _may_be_secret(value):
            yield value, False


def _split_character_runs(token: str) -> Iterator[list[str]]:
    """Split `token` at punctuation, and each segment into runs of letters or of digits."""
    return map(_CHARACTER_RUN_PATTERN.findall, re.split(r"[\W_]+", unquote(token)))


def _is_random(token: str) -> bool:
    """Return whether `token` has 12 digits in a row, or changes character class unlike a name."""
    return any(
        (len(runs) > 3 and sum(map(len, runs)) < 4 * len(runs))
        or any(len(run) >= 12 and run.isdigit() for run in runs)
        for runs in _split_character_runs(token)
    )


def _may_be_secret(token: str) -> bool:
    """Return False if `token` has only short words and numbers, as "world-cup-2026" does."""
    return _is_random(token) or any(
        sum(map(len, runs)) >= 20 or (any(map(str.isdigit, runs)) and sum(map(len, runs)) > 6)
        for runs in _split_character_runs(token)
    )
