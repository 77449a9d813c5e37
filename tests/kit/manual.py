"""The commands in the pages of the manual."""

import os
from pathlib import Path

from markdown_it import MarkdownIt

from rescheduler.sandbox.programs import locate

DOCS = Path(__file__).parents[2] / "docs"


def blocks(text):
    return [token for token in MarkdownIt().parse(text) if token.type == "fence"]


def commands(block):
    """The lines of a block of shell, each joined with its continuations."""
    return block.content.replace("\\\n", "").splitlines() if block.info == "sh" else []


async def search_path(ours):
    """A reader's PATH: the folder that has `rescheduler`, then kubectl, helm and the machine's."""
    folders = [ours, *[(await locate(name)).parent for name in ("kubectl", "helm")]]
    return os.pathsep.join([*map(str, folders), os.environ["PATH"]])
