"""docs/reference/metrics.md lists exactly the metrics and alerts that there are."""

import math
import re
from pathlib import Path

from rescheduler.ledger.records import Tally
from rescheduler.service.metrics import OUTCOMES, TRAFFIC_STATES, Metrics
from tests.kit.monitoring import ALERTS, described

PAGE = (Path(__file__).parents[2] / "docs/reference/metrics.md").read_text()


def rows(heading, columns):
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    lines = (line for line in section.splitlines() if line.startswith("| `"))
    return {tuple(cell.strip(" `") for cell in line.split("|")[1 : columns + 1]) for line in lines}


def test_every_metric_is_listed_with_its_labels_and_type():
    metrics = Metrics()
    assert rows("On every replica", 2) == described(metrics.registry)
    assert rows("On the leader", 2) == described(metrics.of_leader)
    assert {*map(str.lower, OUTCOMES), *TRAFFIC_STATES} <= set(re.findall(r"`(\w+)`", PAGE))


def test_every_alert_is_listed_with_its_severity_and_wait():
    shipped = {(name, rule["labels"]["severity"], rule["for"]) for name, rule in ALERTS.items()}
    assert rows("Alerts", 3) == shipped


def test_the_webhook_is_not_called_unreachable_before_a_probe():
    assert math.isnan(Metrics().of_leader.get_sample_value("rescheduler_webhook_reachable"))


def test_no_counter_falls_when_a_success_fails_after_all():
    metrics, seen = Metrics(), []
    for succeeded in (5, 4, 5, 6):
        metrics.observe_ledger(Tally({"cost": {"succeeded": succeeded}}, gain_by_moves=succeeded))
        value, labels = metrics.of_leader.get_sample_value, {"trigger": "cost"}
        moves = value("rescheduler_history_moves_total", labels | {"outcome": "succeeded"})
        seen.append((moves, value("rescheduler_history_gain_total", {"by": "moves"})))
    assert seen == [(5, 5), (5, 5), (5, 5), (6, 6)]
