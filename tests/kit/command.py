"""Runs the command in this process, as its entry point does."""

import sys
from typing import NamedTuple

from rescheduler.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


def command(capture, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["rescheduler", *map(str, arguments)])
    try:
        main()
    except SystemExit as stop:
        return Result(stop.code or 0, *capture.readouterr())
    raise AssertionError("The command did not exit.")
