"""The commands in the pages of the manual."""

from pathlib import Path

from markdown_it import MarkdownIt

DOCS = Path(__file__).parents[2] / "docs"


def blocks(text):
    return [token for token in MarkdownIt().parse(text) if token.type == "fence"]


def commands(block):
    """The lines of a block of shell, each joined with its continuations."""
    return block.content.replace("\\\n", "").splitlines() if block.info == "sh" else []
