"""The manual's links lead somewhere, and its source paths and config keys are those of the code."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from markdown_it import MarkdownIt
from msgspec import convert, inspect, to_builtins

from rescheduler.cluster.records.moves import Move
from rescheduler.config.parse import parse_policy
from rescheduler.config.policy import Policy
from rescheduler.planner.eligibility.checks import FOR_GOOD, FOR_NOW
from rescheduler.planner.filters.table import FILTERS

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
CONFIGURATION = ROOT / "docs/reference/configuration.md"


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them of the headings."""
    parsed, seen = tokens(page), Counter()
    for opening, heading in pairwise(parsed):
        if opening.type == "heading_open":
            words = "".join(child.content for child in heading.children).lower()
            slug = re.sub(r"[^\w -]", "", words).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def links(page):
    for token in tokens(page):
        for part in (token, *(token.children or ())):
            if part.type in ("html_block", "html_inline"):
                yield from re.findall(r'(?:href|src)="([^"]*)"', part.content)
            elif link := part.attrGet("href") or part.attrGet("src"):
                yield link


def broken_links(page):
    for link in links(page):
        address = urlsplit(link)
        if not address.scheme:
            target = page.parent / unquote(address.path) if address.path else page
            anchor = unquote(address.fragment) if target.suffix == ".md" else ""
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert list(broken_links(page)) == []


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `run` flag, again\n[a](#the-run-flag-again) [b](page.md#gone) ![c](gone.png)\n"
        "`[d](code.md)` [e](https://example.com/#x)\n\n|x|\n|-|\n|[f](gone.md)|\n"
    )
    assert list(broken_links(page)) == ["page.md#gone", "gone.png", "gone.md"]


def source_paths(page):
    """The code spans that name a folder, or a file of source, config or docs."""
    spans = (part for token in tokens(page) for part in token.children or ())
    code = (span.content for span in spans if span.type == "code_inline")
    return [text for text in code if re.fullmatch(r"[\w./-]+(/|\.(py|toml|ya?ml|md))", text)]


def missing_paths(page):
    roots = (ROOT / "rescheduler", ROOT)
    return [path for path in source_paths(page) if not any((r / path).exists() for r in roots)]


def test_every_source_path_in_the_architecture_exists():
    page = ROOT / "docs/internals/architecture.md"
    assert "moves/reconciler.py" in source_paths(page)
    assert missing_paths(page) == []


def test_a_missing_source_path_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "`moves/` `gone/` `k8s/rbac.yaml` `moves.soak`\n\n|x|\n|-|\n|`moves/gone.py`|\n"
    )
    assert missing_paths(page) == ["gone/", "moves/gone.py"]


def keys(section, prefix=""):
    for field in section.fields:
        if isinstance(field.type, inspect.StructType):
            yield from keys(field.type, f"{prefix}{field.encode_name}.")
        else:
            yield prefix + field.encode_name, field.type


KEYS = dict(keys(inspect.type_info(Policy)))
# Key, default, and meaning.
ROWS = re.findall(r"^\| `([\w.]+)` \| `(.*?)` \| (.*) \|$", CONFIGURATION.read_text(), re.MULTILINE)


def test_the_configuration_page_has_each_key_once():
    assert sorted(key for key, _, _ in ROWS) == sorted(KEYS)


def test_the_configuration_page_has_the_defaults_and_the_choices():
    for key, default, meaning in ROWS:
        text = default
        for name in reversed(key.split(".")):
            text = f"{{{name}: {text}}}"
        assert parse_policy(text, key) == Policy(), key
        choices = KEYS[key].values if isinstance(KEYS[key], inspect.LiteralType) else ()
        assert [each for each in choices if f"`{each}`" not in meaning] == [], key


def test_the_examples_are_valid_configs():
    examples = [each.content for page in PAGES for each in tokens(page) if each.info == "yaml"]
    # The others are manifests, and annotations.
    ours = [x for x in examples if not re.search(r"^(kind|\S+/\S+):", x, re.MULTILINE)]
    assert len(ours) > 10
    for text in ours:
        assert parse_policy(text, text) != Policy()


def test_the_sample_move_is_read_whole():
    [sample] = (each.content for each in tokens(ROOT / "docs/concepts.md") if each.info == "yaml")
    written = yaml.safe_load(sample)
    read = to_builtins(convert(written, Move))
    for part in "spec", "status":
        assert written[part].items() <= read[part].items()


def test_every_page_that_the_code_names_exists():
    sources = [*ROOT.glob("rescheduler/**/*.py"), *ROOT.glob("[ck]*/**/*.yaml"), ROOT / "Makefile"]
    named = {page for each in sources for page in re.findall(r"docs/[\w/-]+\.md", each.read_text())}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


def test_every_protection_and_filter_has_its_code_in_the_reference():
    page = (ROOT / "docs/reference/refusals.md").read_text()
    codes = {each.code for each in (*FOR_GOOD, *FOR_NOW, *FILTERS)}
    assert [code for code in codes if f"`{code}`" not in page] == []
