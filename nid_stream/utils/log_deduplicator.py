"""Deduplicated logging for input readers."""

import logging

from nid_stream.utils.input_log import log

_MAX_INFO_MESSAGES = 50


class LogDeduplicator:
    """Logs each message once, so that a directory of similar files does not flood the log."""

    def __init__(self, silent: bool = False) -> None:
        self._logged_keys: set[tuple[int, str]] = set()
        self._silent = silent

    def log_once(
        self, input_name: str, message: str, level: int = logging.INFO, deduplication_key: str = ""
    ) -> None:
        """Log `message` for `input_name`, unless its key was already logged at `level`.

        The key is `deduplication_key`, or `message` if that is empty. INFO messages are dropped
        once `_MAX_INFO_MESSAGES` keys have been logged.
        """
        key = (level, deduplication_key or message)
        is_over_limit = level == logging.INFO and len(self._logged_keys) >= _MAX_INFO_MESSAGES
        if not (self._silent or is_over_limit or key in self._logged_keys):
            self._logged_keys.add(key)
            log.log(level, "%s: %s", input_name, message)
