"""Signal handling and JSON logging, for the commands that run until they are stopped."""

import asyncio
import json
import logging
import signal
import sys
from collections.abc import Awaitable, Callable

from rescheduler.cluster.records.moves import timestamp


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def _log_as_json() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("rescheduler").setLevel(logging.INFO)


def run_until_signalled(work: Callable[[asyncio.Event], Awaitable[None]]) -> None:
    """Runs `work`, with an event that SIGTERM or SIGINT sets, and logs one JSON object a line."""

    async def run() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await work(stop)

    _log_as_json()
    asyncio.run(run())
