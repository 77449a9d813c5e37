"""Finds the nodes that a command names: by their names, or by a label selector as kubectl's."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping

from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.selectors import Requirement, Selector
from rescheduler.errors import UserError

_KEY, _VALUE = r"(?P<key>[\w./-]+)", r"[\w.-]*"
_TERM = re.compile(
    rf"\s*(?P<absent>!)?\s*{_KEY}\s*"
    rf"(?:(?P<sign>==?|!=)\s*(?P<value>{_VALUE})"
    rf"|\s(?P<word>in|notin)\s*\((?P<values>\s*{_VALUE}\s*(?:,\s*{_VALUE}\s*)*)\))?\s*(?:,(?=.)|\Z)",
    re.ASCII,
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}


def is_selector(text: str) -> bool:
    """Whether an argument that may be either is a label selector, and not a node's name."""
    return re.search(r"[=!(,]|/", text.removeprefix("node/")) is not None


def find_nodes(
    nodes: Mapping[str, Node], names: Iterable[str], selectors: Iterable[str]
) -> list[str]:
    """Returns the named and the selected nodes, or raises a UserError for what finds none."""
    found: set[str] = set()
    for name in (name.removeprefix("node/") for name in names):
        if name not in nodes:
            near = difflib.get_close_matches(name, nodes, 1)
            hint = f"Did you mean {near[0]}?" if near else "`kubectl get nodes` lists them."
            raise UserError(f"There is no node {name!r}. {hint}")
        found.add(name)
    for text in selectors:
        selector = Selector().narrowed(parse_selector(text))
        if not (chosen := {name for name, node in nodes.items() if selector.matches(node.labels)}):
            raise UserError(
                f"No node matches {text!r}. `kubectl get nodes --show-labels` lists their labels."
            )
        found |= chosen
    return sorted(found)


def parse_selector(text: str) -> Iterator[Requirement]:
    """Yields the requirements of a label selector in kubectl's syntax."""
    at = 0
    while at < len(text) or not at:
        term = _TERM.match(text, at)
        operator = term and (term["sign"] or term["word"])
        if term is None or (term["absent"] and operator):
            raise UserError(
                f"{text!r} is not a label selector, such as pool=old or 'zone in (a,b)'"
            )
        if operator:
            values = [term["value"]] if term["sign"] else term["values"].split(",")
            yield Requirement(term["key"], _OPERATORS[operator], tuple(map(str.strip, values)))
        else:
            yield Requirement(term["key"], "DoesNotExist" if term["absent"] else "Exists")
        at = term.end()
