"""Run benchmarks and rewrite their sections of docs/benchmarks.md.

python -m benchmarks CORPORA [SECTION ...]
"""

import argparse
import importlib
import inspect
import logging
import re
from pathlib import Path

RESULTS_PATH = Path(__file__).parent.parent / "docs" / "benchmarks.md"

SECTION_TITLES = {
    "quality": "Quality and speed",
    "commands": "The commands",
    "interfaces": "The library",
    "grid": "Every corpus and topic count",
    "labels": "Label agreement",
    "languages": "Languages",
    "stages": "What each stage adds",
    "drift": "A changing feed",
    "new_topics": "New topics",
    "order": "The order of the documents",
    "topic_counts": "The number of topics",
    "stories": "Stories",
    "story_scale": "Stories on a very busy feed",
    "memory": "Memory under endless new words",
    "memory_limits": "Memory with long articles and many watches",
    "scale": "Size, cores and saving",
    "kernels": "Headroom in the kernels",
    "startup": "Start-up",
    "formats": "Reading speed",
    "kafka": "Kafka",
    "archive": "The archive",
    "alerts": "Alerts",
    "soak": "Soak",
    "http": "HTTP, dashboard and report",
    "backfill": "Backfill",
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path, help="the directory of corpora")
    parser.add_argument(
        "sections", nargs="*", help=f"of {', '.join(SECTION_TITLES)}; all by default"
    )
    arguments = parser.parse_args()
    if unknown_sections := set(arguments.sections) - SECTION_TITLES.keys():
        parser.error(f"unknown section: {min(unknown_sections)}")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("benchmarks").setLevel(logging.INFO)
    for name in arguments.sections or SECTION_TITLES:
        module = importlib.import_module(f"benchmarks.{name}")
        results = module.run(arguments.corpora.resolve())
        print(f"{SECTION_TITLES[name]}\n{results}", flush=True)
        _rewrite_section(
            name, f"{inspect.getdoc(module)} (`SECTIONS={name}`)\n\n{results.strip()}\n"
        )


def _rewrite_section(name: str, text: str) -> None:
    introduction, *titles_and_bodies = re.split(
        r"^## (.*)\n\n", RESULTS_PATH.read_text(), flags=re.MULTILINE
    )
    body_by_title = {
        **dict(zip(titles_and_bodies[::2], titles_and_bodies[1::2], strict=True)),
        SECTION_TITLES[name]: text,
    }
    titles = [title for title in SECTION_TITLES.values() if title in body_by_title]
    sections = [introduction, *(f"## {title}\n\n{body_by_title[title]}" for title in titles)]
    RESULTS_PATH.write_text("\n\n".join(section.strip() for section in sections) + "\n")


if __name__ == "__main__":
    main()
