"""Build state directories with fixed content that a model would produce slowly or never."""

import datetime
import itertools
import math
import random

import orjson

from nid_stream.archive.publications import collect_history_points
from nid_stream.snapshot.paths import EVENTS_FILE, HISTORY_FILE, LATEST_FILE
from nid_stream.state.reader import STATUS_FILENAME, format_current_time
from nid_stream.utils import journal
from nid_stream.utils.atomic import open_replacement

BUCKET_SIZE = 100
HISTORY_LENGTH = 48
SYLLABLES = ["ba", "cor", "den", "fi", "gul", "ha", "jor", "ki", "lum", "mo", "nes", "pra"]
WORDS = ["".join(parts) for parts in itertools.product(SYLLABLES, repeat=4)]
THEMES = [WORDS[start : start + 60] for start in range(0, 8000, 2000)]

HOSTILE_TEXTS = [
    "<img src=x onerror=\"document.title='broken'\">",
    "</script><script>document.title='broken'</script><!--",
    '"><svg onload="document.title=\'broken\'"> $head ${1} &lt;',
    "\u202eright to left " + "unbroken" * 60,
]
HOSTILE_LINKS = [
    "javascript:document.title='broken'",
    " JaVaScRiPt:document.title='broken'//http://",
    "data:text/html,<h1>broken",
    "//localhost/relative",
]


def format_time_at(document_count):
    start = datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC)
    return (start + datetime.timedelta(minutes=document_count)).strftime("%Y-%m-%dT%H:%M:%SZ")


def build_topic(topic_id, share=0.1, has_times=True, **overrides):
    rng = random.Random(topic_id)
    words = rng.sample(WORDS, 35)
    history = [
        {
            "documents": BUCKET_SIZE * step,
            "time": format_time_at(BUCKET_SIZE * step) if has_times else None,
            "share": share * (1 + 0.3 * math.sin(step / 5 + topic_id) + rng.uniform(-0.1, 0.1)),
        }
        for step in range(1, HISTORY_LENGTH + 1)
    ]
    headlines = [
        {
            "title": " ".join(rng.sample(words, 9)).capitalize(),
            "id": f"{topic_id}-{index}",
            "link": f"https://news.example/{topic_id}/{index}",
            "time": history[-1 - index]["time"],
        }
        for index in range(5)
    ]
    return {
        "id": topic_id,
        "label": ", ".join(words[:3]),
        "name": overrides.get("label"),
        "phrases": words[:3],
        "hidden": False,
        "share": share,
        "recent_share": share,
        "words": [{"word": word, "weight": 0.05 / rank} for rank, word in enumerate(words[:25], 1)],
        "distinctive": [{"word": word, "weight": 0.001} for word in words[25:]],
        "headlines": headlines,
        "related": [],
        "history": history,
        **overrides,
    }


def build_event(kind, subject, document_count, other_id=None, **extra_fields):
    return {
        "kind": kind,
        "topic": subject["id"],
        "other": other_id,
        "label": subject["label"],
        "words": [],
        "time": subject["history"][0]["time"] and format_time_at(document_count),
        "documents": document_count,
        **extra_fields,
    }


def write_atomically(path, content):
    with open_replacement(path) as file:
        file.write(content)


def publish_snapshot(state_directory, topics, events=(), version=1):
    """Write a snapshot's JSON, history and events, with an initial birth for every topic."""
    publication = {"version": version, "published": format_current_time()}
    events = [*(build_event("born", entry, BUCKET_SIZE, initial=True) for entry in topics), *events]
    learned_count = BUCKET_SIZE * HISTORY_LENGTH if topics else 6
    snapshot = {
        **publication,
        "time": topics[0]["history"][-1]["time"] if topics else None,
        "documents": {
            "read": learned_count + 3,
            "learned": learned_count,
            "duplicate": 2,
            "empty": 1,
            "rejected": 0,
        },
        "topics": topics,
    }
    write_atomically(
        state_directory / EVENTS_FILE, journal.encode_lines(entry | publication for entry in events)
    )
    write_atomically(
        state_directory / HISTORY_FILE, journal.encode_lines(collect_history_points(snapshot, 0))
    )
    write_atomically(state_directory / LATEST_FILE, orjson.dumps(snapshot))


def write_status(state_directory, problems=(), name="wire"):
    source = {"name": name, "state": "reading", "problem": None, "lag": 1200, "part_of": None}
    status = {
        "running": True,
        "healthy": not problems,
        "problems": list(problems),
        "sources": [source],
        "documents_per_second": 112.4,
        "updated": format_current_time(),
    }
    write_atomically(state_directory / STATUS_FILENAME, orjson.dumps(status))


def build_hostile_topics():
    """Return topics with markup in every text, and one link with a safe scheme."""
    links = [*HOSTILE_LINKS, 'HTTPS://news.example/a"onmouseover="alert(1)']
    headlines = [
        {"title": title, "id": title, "link": link, "time": None}
        for title, link in zip(itertools.cycle(HOSTILE_TEXTS), links)
    ]
    words = [{"word": text, "weight": 0.1} for text in HOSTILE_TEXTS]
    return [
        build_topic(
            topic_id,
            label=text,
            recent_share=0.5 - topic_id / 10,
            headlines=headlines,
            words=words,
            distinctive=words,
            related=[{"id": (topic_id + 1) % len(HOSTILE_TEXTS), "correlation": 0.3}],
        )
        for topic_id, text in enumerate(HOSTILE_TEXTS)
    ]
