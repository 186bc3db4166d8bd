"""Parse the times of one input, whose dates share one order of day and month."""

import functools
import logging
from collections.abc import Callable
from typing import Any

from nid_stream.config.reading import FieldOptions
from nid_stream.errors import NidStreamError, sanitize_text
from nid_stream.records.times import AmbiguousDateError, TimeParser, detect_date_order
from nid_stream.utils.log_deduplicator import LogDeduplicator


class TimeReader(TimeParser):
    """Parses the times of one input, and logs invalid values instead of raising.

    `find_date_order` scans the input for an unambiguous date. It is called at the first ambiguous
    date, so the result does not depend on the resume position. An input that cannot be scanned,
    such as a Kafka topic, uses the order observed so far.
    """

    def __init__(
        self,
        options: FieldOptions,
        input_name: str,
        log_deduplicator: LogDeduplicator,
        find_date_order: Callable[[], str | None] = lambda: None,
    ) -> None:
        super().__init__(options.date_order)
        self._strict_dates = options.strict_dates
        self._input_name = input_name
        self._log_deduplicator = log_deduplicator
        self._find_date_order = functools.cache(find_date_order)
        self._observed_order: str | None = None

    def _parse_text(self, text: str) -> float | None:
        self._observed_order = self._observed_order or detect_date_order(text)
        return super()._parse_text(text)

    def read_time(self, value: Any) -> float | None:
        """Return `value` in seconds since the epoch, or None if it is blank or invalid.

        An ambiguous date of unknown order raises `NidStreamError` if `strict_dates` is set.
        """
        try:
            return self.parse_time(value)
        except AmbiguousDateError:
            return self._resolve_ambiguous_date(value)
        except ValueError, TypeError, OverflowError:
            message = (
                f"'{sanitize_text(value)}' is not a time; such records are learned without one"
            )
            self._log_deduplicator.log_once(self._input_name, message, logging.WARNING, "time")
            return None

    def _resolve_ambiguous_date(self, value: str) -> float | None:
        self.date_order = self._find_date_order() or self._observed_order
        if self.date_order:
            self._log_deduplicator.log_once(self._input_name, f"dates are {self.date_order}")
            return self.read_time(value)
        message = (
            f"the date '{sanitize_text(value)}' may be day-first or month-first; "
            "give --date-order day-first or --date-order month-first"
        )
        if self._strict_dates:
            raise NidStreamError(f"{self._input_name}: {message}")
        self._log_deduplicator.log_once(
            self._input_name, f"{message} to keep such dates", logging.WARNING, "order"
        )
        return None


class DateOrderDetector(TimeReader):
    """Records the order of the first unambiguous date, without parsing any times."""

    def read_time(self, value: Any) -> None:
        self.date_order = self.date_order or detect_date_order(value)
