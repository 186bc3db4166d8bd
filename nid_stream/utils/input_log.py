"""The logger for messages about inputs, shared by `sources` and by `records` below it."""

import logging

log = logging.getLogger("nid_stream.sources")
