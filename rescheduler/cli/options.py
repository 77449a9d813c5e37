"""Flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

Kubeconfig = Annotated[
    Path | None, Option(metavar="FILE", help="As kubectl's, or else the pod's service account.")
]
Context = Annotated[str | None, Option(metavar="NAME", help="A context of the kubeconfig.")]
Config = Annotated[
    Path | None, Option(metavar="FILE", help="The config, in place of the ConfigMap.")
]
TrafficFile = Annotated[
    Path | None, Option(metavar="FILE", help="A CSV of source,destination,bytes_per_second.")
]


Address = Annotated[str, Option(metavar="HOST:PORT", help="For /metrics, /healthz and /readyz.")]
Snapshots = Annotated[
    list[Path] | None,
    Option(
        "--snapshot",
        metavar="PATH...",
        help="Files from `kubectl get -A -o json`, or folders or archives of them.",
    ),
]
# An option takes one value, so the second and later files of `--snapshot a b` arrive here.
MoreSnapshots = Annotated[list[Path] | None, Argument(hidden=True)]


class Output(StrEnum):
    """The formats of `--output`."""

    table = "table"
    json = "json"


OutputFlag = Annotated[Output, Option("--output", "-o", help="What goes to standard output.")]


def dumps(first: list[Path] | None, more: list[Path] | None) -> list[Path]:
    """Joins the files of `--snapshot a b`, which arrive as an option and as arguments."""
    if more and not first:
        raise BadParameter(f"put --snapshot before {more[0]}")
    return [*(first or ()), *(more or ())]


def address(text: str, flag: str) -> tuple[str, int]:
    """Parses a flag's HOST:PORT."""
    host, colon, port = text.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise BadParameter(f"{text!r} is not HOST:PORT, as in 127.0.0.1:8080", param_hint=flag)
    return host.strip("[]"), int(port)
