"""Errors with user-facing messages, and helpers that sanitize text for messages."""


class NidStreamError(ValueError):
    """An error in the input, settings or saved state. The command line prints it as one line.

    >>> issubclass(NidStreamError, ValueError)
    True
    """


class DamagedFileError(NidStreamError):
    """A saved file is truncated, altered or was not written by nid-stream."""


def sanitize_text(text: object, max_length: int = 60) -> str:
    """Truncate `text` to `max_length` characters, and replace unprintable ones with "?"."""
    full_text = str(text)
    prefix = "".join(
        character if character.isprintable() else "?" for character in full_text[:max_length]
    )
    return prefix + ("..." if len(full_text) > max_length else "")


def make_encodable(text: str) -> str:
    """Replace each lone surrogate in `text` with "?". File names can contain them."""
    return text.encode(errors="replace").decode()
