"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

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


def address(text: str, flag: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise BadParameter(f"{text!r} is not HOST:PORT, as in 127.0.0.1:8080", param_hint=flag)
    return host.strip("[]"), int(port)
