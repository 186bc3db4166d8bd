"""Read the word lists in `data/`.

Each file is UTF-8 text. A line `[name]` starts a section, a line that starts with `#` is a comment,
and other lines hold words separated by whitespace. A model depends on the exact lists of its
edition, so changing a list requires a new `EDITION`.
"""

from importlib import resources


def read_sections(name: str) -> dict[str, list[str]]:
    """Return the words of `data/{name}.txt` by section name."""
    path = resources.files("nid_stream.text.stop_words") / "data" / f"{name}.txt"
    sections: dict[str, list[str]] = {}
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            words = sections.setdefault(line.strip("[] "), [])
        elif line.strip() and not line.startswith("#"):
            words += line.split()
    return sections


STOP_WORDS: frozenset[str] = frozenset().union(*read_sections("english").values())
"""English words that are not learned from text. Pass it to River's `BagOfWords` as well."""
