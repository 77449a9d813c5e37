"""The config as it is being written: its settings, the comments on them, and its text."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

_WIDTH = 100


def listed(names: Iterable[str]) -> str:
    """Joins names as in "a, b and c", each only once."""
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} and {last}" if others else last


def duration(seconds: float) -> str:
    """Writes seconds in the largest unit that holds them whole."""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        if seconds and not seconds % size:
            return f"{int(seconds // size)}{unit}"
    return f"{seconds:.3f}s" if seconds else "0s"


class Draft:
    """A config with comments.

    `warnings` say which pods it would move that the policy left alone.
    """

    def __init__(self) -> None:
        self._settings: dict[str, tuple[Any, str]] = {}
        self._notes: list[str] = []
        self.warnings: list[str] = []

    def set(self, key: str, value: Any, comment: str = "") -> None:
        """Sets a key, as in `budgets.perNode`, with a comment on how it differs."""
        self._settings[key] = value, comment

    def note(self, text: str) -> None:
        """Adds a comment on a setting that became no key."""
        if text not in self._notes:
            self._notes.append(text)

    def warn(self, text: str) -> None:
        """Adds a comment on pods that would lose a protection."""
        if text not in self.warnings:
            self.warnings.append(text)

    def unknown(self, what: str) -> None:
        """Warns of a part of the policy that is not understood."""
        self.warn(f"{what} is unknown here. If it protects pods, this config does not.")

    def text(self) -> str:
        """Writes the config as YAML: the warnings, then the settings, then the other comments."""
        blocks = [["# Converted from a descheduler policy. See docs/tasks/descheduler.md."]]
        blocks.append([line for each in self.warnings for line in _comment(f"WARNING: {each}")])
        sections: dict[str, list[str]] = {}
        for key in sorted(self._settings, key=lambda key: (key != "mode", "." in key)):
            (value, comment), (section, _, name) = self._settings[key], key.rpartition(".")
            lines = sections.setdefault(section, [f"{section}:"] if section else [])
            indent = "  " if section else ""
            lines += [*_comment(comment, indent), *_setting(name, value, indent)]
        blocks += sections.values()
        notes = [line for each in self._notes for line in _comment(each, bullet="- ")]
        blocks.append(["# What else differs:", *notes] if notes else [])
        return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _setting(name: str, value: Any, indent: str) -> Iterator[str]:
    style = None if isinstance(value, list | dict) else False
    text = yaml.safe_dump({name: value}, default_flow_style=style, sort_keys=False, width=_WIDTH)
    return (indent + line for line in text.splitlines())


def _comment(text: str, indent: str = "", bullet: str = "") -> list[str]:
    # It may quote the policy, where a line break of any kind would end the comment.
    plain = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return textwrap.wrap(
        plain,
        _WIDTH,
        initial_indent=f"{indent}# {bullet}",
        subsequent_indent=f"{indent}# {' ' * len(bullet)}",
        break_long_words=False,
        break_on_hyphens=False,
    )
