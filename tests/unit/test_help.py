"""What `--help` shows."""

import pytest


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("plan", ""),
        ("explain", " SUBJECT"),
        ("move", " NAMESPACE/POD"),
        ("snapshot", " [FILE]"),
        ("approve", " [NAMESPACE/MOVE]..."),
    ],
)
def test_the_usage_line_has_only_what_a_user_types(cli, command, arguments):
    status, out, _ = cli(command, "--help")
    assert status == 0
    assert out.splitlines()[0] == f"Usage: rescheduler {command} [OPTIONS]{arguments}"
