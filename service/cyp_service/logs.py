"""Logs: one JSON object a line, on stderr."""

import json
import logging
import os
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

_STDERR = 2

logger = logging.getLogger("cyp")


def log(level: int, event: str, error: BaseException | None = None, **fields: Any) -> None:
    logger.log(level, event, exc_info=error, extra={"fields": fields})


def start_logging(level: str) -> None:
    logging.basicConfig(handlers=[JsonHandler()], level=logging.WARNING, force=True)
    logger.setLevel(level.upper())


class JsonHandler(logging.Handler):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage().strip(),
            "pid": record.process,
            **getattr(record, "fields", {}),
        }
        error = record.exc_info and record.exc_info[1]
        if error:  # Without its message, which may quote a query.
            line["exception"] = type(error).__name__
            line["traceback"] = traceback.format_tb(error.__traceback__)
        return json.dumps(line)

    def emit(self, record: logging.LogRecord) -> None:
        # Not through sys.stderr, whose lock another thread may hold at the moment when a worker is forked.
        with suppress(OSError):
            os.write(_STDERR, f"{self.format(record)}\n".encode())
