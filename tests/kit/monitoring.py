"""The shipped alerts and dashboard, for a real Prometheus."""

import json
import re

import yaml

from tests.kit.manifests import K8S

MONITORING = K8S / "monitoring"
# As docs/reference/metrics.md makes a plain rule file.
_GROUPS = yaml.safe_load((MONITORING / "rules.yaml").read_text().partition("\nspec:\n")[2])
ALERTS = {rule["alert"]: rule for group in _GROUPS["groups"] for rule in group["rules"]}
_GROUPING = r"\b(?:by|on|without|ignoring) \(([^)]*)\)"


def dashboard_queries():
    """With Grafana's variables filled in."""
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    return [
        re.sub(r"\$__(range|rate_interval)", "1m", target["expr"])
        for panel in panels
        for target in panel.get("targets", ())
    ]


async def load_alerts(prometheus, folder):
    """First as shipped, which Prometheus must accept, and then firing with no wait."""
    at_once = [rule | {"for": "0s"} for rule in ALERTS.values()]
    for rules in _GROUPS, {"groups": [{"name": "at once", "interval": "200ms", "rules": at_once}]}:
        (folder / "rules.json").write_text(json.dumps(rules))
        await prometheus.configure({"rule_files": [str(folder / "rules.json")]})


async def firing(prometheus):
    found = await prometheus.query('ALERTS{alertstate="firing"}')
    return {each["metric"]["alertname"] for each in found}


async def unknown_names(prometheus, query):
    """The metrics and labels of a query that no series has. PromQL takes those for no data."""
    await prometheus.query(query)
    labels = set(re.findall(r'(\w+)(?:=|!=|=~|!~)"', query))
    labels.update(*(re.findall(r"\w+", each) for each in re.findall(_GROUPING, query)))
    bare = re.sub(rf"{_GROUPING}|{{.*?}}|\[.*?\]", " ", query)
    words = set(re.findall(r"\b[a-zA-Z_][\w:]*\b(?!\s*\()", bare)) - {"and", "or", "unless"}
    unknown = set()
    for metric in words:
        series = await prometheus.query(f"last_over_time({metric}[5m])")
        labels.difference_update(*(each["metric"] for each in series))
        unknown |= set() if series else {metric}
    return unknown | labels


def described(registry):
    """Each of our metrics as ("name{labels}", type)."""
    found = set()
    for collector in registry._collector_to_names:
        for family in collector.collect():
            if family.name.startswith("rescheduler_"):
                name = family.name.removeprefix("rescheduler_")
                name += "_total" if family.type == "counter" else ""
                labels = ",".join(collector._labelnames)
                found.add((f"{name}{{{labels}}}" if labels else name, family.type))
    return found
