"""Joins the contents, the style and the script into one file.

Names come from the cluster. They travel only as JSON, which the script puts on the page as text,
and the Content-Security-Policy lets nothing run or load but that one script and that one style.
"""

import base64
import hashlib
from datetime import UTC, datetime
from importlib import resources
from string import Template

import msgspec

from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.planner import Plan
from rescheduler.report.contents import contents

# They share one scope, and the last one starts the drawing.
_SCRIPTS = (
    "elements",
    "listing",
    "charts",
    "load",
    "heat",
    "traffic",
    "decisions",
    "bill",
    "summary",
)


def page(plan: Plan, snapshot: Snapshot, *, source: str, now: float, whole: bool) -> str:
    """Renders a plan as one HTML page that needs no network.

    `whole` says that the plan is a sequence, and not the next cycle.
    """
    made = f"{datetime.fromtimestamp(now, UTC):%Y-%m-%d %H:%M} UTC"
    data = contents(plan, snapshot) | {"source": source, "made": made, "whole": whole}
    style = _asset("page.css")
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    return Template(_asset("page.html")).substitute(
        style=style,
        style_hash=_digest(style),
        script=script,
        script_hash=_digest(script),
        # No name can end the element that holds the data if the data has no "<".
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return (resources.files("rescheduler.report") / "assets" / name).read_text("utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
