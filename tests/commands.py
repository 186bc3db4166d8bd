"""Run `nid-stream` commands on synthetic articles, for tests and benchmarks."""

import contextlib
import io
import itertools
import json
import logging
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple

import psutil

from nid_stream.cli import main

COMMAND = [sys.executable, "-m", "nid_stream"]
SUBJECT_COUNT = 4

_SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
_WORDS = ["".join(parts) + "x" for parts in itertools.product(_SYLLABLES, repeat=2)]


def get_subject_words(subject):
    return _WORDS[subject * 300 : (subject + 1) * 300]


def generate_articles(count, start=0, length=40):
    """Return `count` distinct articles of `length` words, with ids from `a{start}` on.

    Each is on one of `SUBJECT_COUNT` subjects, whose vocabularies are disjoint.
    """
    cumulative_weights = list(itertools.accumulate(1 / (rank + 8) for rank in range(300)))
    articles = []
    for index in range(start, start + count):
        generator = random.Random(index)
        vocabulary = get_subject_words(index % SUBJECT_COUNT)
        words = generator.choices(vocabulary, cum_weights=cumulative_weights, k=length)
        title, text = " ".join(words[:5]), " ".join(words[5:])
        articles.append({"id": f"a{index}", "title": title, "text": text})
    return articles


def write_lines(path, records, mode="w"):
    """Write one line per record to `path`: a string verbatim, anything else as JSON."""
    with Path(path).open(mode) as file:
        for record in records:
            file.write((record if isinstance(record, str) else json.dumps(record)) + "\n")
    return path


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def read_latest_snapshot(state_directory):
    return json.loads((Path(state_directory) / "latest.json").read_bytes())


def read_outcome_counts(state_directory):
    return read_latest_snapshot(state_directory)["documents"]


def wait_until(condition, timeout=180.0):
    """Poll `condition`, and return its first true value. `timeout` allows for compilation."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def fetch_page(port, path):
    """Return the HTTP status and body of `path` on loopback, or `(None, "")` if unreachable."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def fetch_metrics(port):
    """Return the samples of /metrics on loopback, keyed by `(name, *label_values)`."""
    from prometheus_client.parser import text_string_to_metric_families

    families = text_string_to_metric_families(fetch_page(port, "/metrics")[1])
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


class CommandResult(NamedTuple):
    status: int
    output: str
    log: str


def run_command(*arguments):
    """Run a command in this process, which avoids reloading the kernels."""
    output, log = io.StringIO(), io.StringIO()
    root = logging.getLogger()
    handlers = root.handlers[:]
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(log):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as error:
            status = error.code
        finally:
            root.handlers = handlers
            logging.getLogger("nid_stream").setLevel(logging.NOTSET)
            logging.captureWarnings(False)
    return CommandResult(status, output.getvalue(), log.getvalue())


@contextlib.contextmanager
def start_process(arguments, **options):
    """Yield a `Popen`, and kill it on exit. `Popen.__exit__` would wait without a timeout."""
    process = subprocess.Popen(arguments, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait(60)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class DaemonProcess:
    """Runs `nid-stream run` in a subprocess, which is killed when the `with` block exits."""

    def __init__(
        self,
        state_directory,
        *arguments,
        environment=None,
        command=COMMAND,
        subcommand="run",
        stdin=None,
    ):
        self.state_directory = Path(state_directory)
        self._log_file = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, subcommand, "--state", state_directory, *map(str, arguments)],
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=self._log_file,
            env={**os.environ, **(environment or {})},
        )

    def __enter__(self):
        return self

    def __exit__(self, exception_type, *_):
        self.stop(signal.SIGKILL)
        if exception_type:
            print(self.log)
        self._log_file.close()

    @property
    def log(self):
        # The process shares this file's offset, so a seek would move its next write.
        descriptor = self._log_file.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode()

    @property
    def read_count(self):
        """The number of records read as of the latest snapshot, or 0 without one."""
        exists = (self.state_directory / "latest.json").exists()
        return read_outcome_counts(self.state_directory)["read"] if exists else 0

    def wait_until(self, condition, timeout=180.0):
        def check_condition():
            is_running = self.process.poll() is None
            value = condition()
            assert value or is_running, "the run has ended"
            return value

        return wait_until(check_condition, timeout)

    def wait_until_read(self, count):
        self.wait_until(lambda: self.read_count >= count)
        assert self.read_count == count

    @contextlib.contextmanager
    def suspend_process(self):
        self.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: os.waitpid(self.process.pid, os.WUNTRACED | os.WNOHANG)[0], 60)
        yield
        self.process.send_signal(signal.SIGCONT)

    def stop(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        return self.process.wait(60)
