"""Slow work is spaced out."""

import pytest

from rescheduler.runtime.pace import Pace


@pytest.mark.parametrize(
    ("took", "shortest", "next_start"), [(0.5, 0, 0.5), (0.5, 60, 60), (3, 0, 40), (30, 0, 180)]
)
def test_the_pause_grows_with_the_work_and_ends_when_the_settings_change(
    took, shortest, next_start
):
    now = 0.0
    pace = Pace(lambda: now)
    assert pace.due("a")
    with pace.working("a", 180, shortest):
        now = took
    assert pace.due("b")
    now = next_start - 0.1
    assert next_start == took or not pace.due("a")
    now = next_start
    assert pace.due("a")
