"""requirements.lock, from which the image installs, agrees with pyproject.toml."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
LINES = (ROOT / "requirements.lock").read_text().splitlines()
# An option such as --index-url is no requirement, and fails here.
LOCKED = [Requirement(line) for line in LINES if not line.startswith("#")]


def test_every_line_is_an_exact_version_with_no_address():
    assert not [line for line in LINES if "://" in line]
    for each in LOCKED:
        [pin] = each.specifier
        assert pin.operator == "==" and "*" not in pin.version, each


@pytest.mark.parametrize("wanted", [Requirement(each) for each in DEPENDENCIES], ids=str)
def test_the_lock_satisfies_each_dependency(wanted):
    versions = [
        pin.version
        for each in LOCKED
        if each.name == canonicalize_name(wanted.name)
        and (each.marker is None or each.marker.evaluate())
        for pin in each.specifier
    ]
    assert len(versions) == 1 and versions[0] in wanted.specifier, "Run: make lock"
