"""Installs the committed project as a user would, away from the checkout. `make test-install`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from rescheduler.sandbox.objects import deployment, node
from tests.kit.files import write_dump

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_plan_runs_and_with_its_extra_so_does_the_demo(source, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip, command = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/rescheduler"
    # Older pips want a host in it.
    address = "git+" + ROOT.as_uri().replace("file://", "file://localhost")
    if source == "wheel":
        subprocess.run([pip, "wheel", "-q", "--no-deps", "-w", tmp_path, address], check=True)
        address = next(tmp_path.glob("*.whl")).as_uri()
    subprocess.run([pip, "install", "-q", f"kube-rescheduler @ {address}"], check=True)
    write_dump(
        tmp_path / "dump", node("a"), node("b"), [deployment(name, "a", cpu=1) for name in "xy"]
    )

    status, out, err = run(command, "plan", "--snapshot", "dump", "-o", "json", cwd=tmp_path)
    assert status == 0, err
    assert [move["to"] for move in json.loads(out)["moves"]] == ["b"]

    subprocess.run([pip, "install", "-q", f"kube-rescheduler[demo] @ {address}"], check=True)
    status, out, err = run(command, "demo", cwd=tmp_path)
    assert status == 0, err
    assert "Evictions:" in out
