"""Logs on standard error, as text or JSON, with a progress line beneath them on a terminal."""

import datetime
import json
import logging
import shutil
import sys

from nid_stream.cli.terminal import sanitize_line

_ERASE_LINE = "\r\x1b[K"


class _StderrHandler(logging.Handler):
    """On a terminal, overwrites a record logged with `extra={"progress": True}` with the next."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._is_progress_visible = False

    def format(self, record: logging.LogRecord) -> str:
        level, message = record.levelname.lower(), record.getMessage()
        traceback_text = (
            logging.Formatter().formatException(record.exc_info) if record.exc_info else ""
        )
        if self._as_json:
            time = datetime.datetime.fromtimestamp(record.created, datetime.UTC)
            entry = {"time": time.isoformat(timespec="milliseconds"), "level": level}
            entry |= {"logger": record.name, "message": message, **getattr(record, "fields", {})}
            return json.dumps(entry | {"traceback": traceback_text} if traceback_text else entry)
        prefix = f"{level}: " if record.levelno >= logging.WARNING else ""
        return "\n".join(map(sanitize_line, [prefix + message, *traceback_text.splitlines()]))

    def emit(self, record: logging.LogRecord) -> None:
        line = self.format(record)
        erase = _ERASE_LINE if self._is_progress_visible else ""
        self._is_progress_visible = (
            hasattr(record, "progress") and not self._as_json and sys.stderr.isatty()
        )
        width = shutil.get_terminal_size().columns - 1
        try:
            sys.stderr.write(erase + (line[:width] if self._is_progress_visible else line + "\n"))
            sys.stderr.flush()
        except OSError:
            pass  # A full disk or a closed pipe on standard error must not stop the run.


def configure_logging(log_format: str = "text", log_level: str = "info") -> None:
    """Send the package's logs to standard error; at "debug", its libraries' warnings as well."""
    root = logging.getLogger()
    root.handlers = [
        handler for handler in root.handlers if not isinstance(handler, _StderrHandler)
    ]
    handler = _StderrHandler(log_format == "json")
    if log_level != "debug":
        handler.addFilter(lambda record: record.name.startswith(("nid_stream", "py.warnings")))
    root.addHandler(handler)
    logging.getLogger("nid_stream").setLevel(log_level.upper())
    logging.captureWarnings(True)
