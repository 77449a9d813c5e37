"""The same config and the same cluster, as people really write them, give the same result."""

import json
import textwrap

import pytest
import yaml

from rescheduler.cluster.decoding.quantity import amount
from rescheduler.cluster.store.tables import Store
from rescheduler.config.parse import parse_policy
from rescheduler.files.dumps import read_dump
from rescheduler.files.text import read_text
from rescheduler.sandbox.objects import deployment, flatten, node

PLAIN = """\
mode: observe
surge: false
interval: 1.5m
movePrice: 2.5
budgets:
  perHour: 10
  concurrent: 2.5%
traffic:
  weight: 0.125
  worthAMove: 1.5MB/s
"""


def config_map(name="rescheduler", key="config.yaml", text=PLAIN):
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name},
        "data": {key: text},
    }


def listed(*items):
    return {"apiVersion": "v1", "kind": "List", "items": list(items)}


INLINE = "kind: ConfigMap\ndata:\n  config.yaml:{}\n" + textwrap.indent(PLAIN, "    ")
CONFIGS = {
    "plain": PLAIN,
    "blank rows, a title and padding": "# Our settings\n\n" + PLAIN.replace("\n", "  \n\n"),
    "several documents": "---\n" + PLAIN.replace("  concurrent", "---\nbudgets:\n  concurrent"),
    "documents that agree": PLAIN + "---\nmode: observe\n...\n",
    "other order": yaml.dump(yaml.safe_load(PLAIN), sort_keys=True),
    "numbers in quotes": "".join(
        line.replace(": ", ': "') + '"\n' if ": " in line else line + "\n"
        for line in PLAIN.splitlines()
    ),
    "decimal commas": PLAIN.replace(".", ","),
    "other spellings of numbers": PLAIN.replace("10", "010")
    .replace("0.125", ".125")
    .replace("2.5\n", "+25e-1\n"),
    "other spellings of false": PLAIN.replace("false", "No"),
    "a choice in capitals": PLAIN.replace("observe", "Observe"),
    "a quantity for a rate": PLAIN.replace("1.5MB/s", "1500k"),
    "json": json.dumps(yaml.safe_load(PLAIN)),
    "json with tabs": json.dumps(yaml.safe_load(PLAIN), indent="\t"),
    "a config map": INLINE.format(" |"),
    "a config map without its bar": INLINE.format(""),
    "a config map as json": json.dumps(config_map(), indent=4),
    "a config map with another key": yaml.dump(config_map(key="mine.yml")),
    "a config map among manifests": yaml.dump_all([node("a"), config_map(key="ca"), config_map()]),
    "config maps as kubectl lists them": yaml.dump(
        listed(config_map("other", text="port: 80"), config_map())
    ),
}
SAVED = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]


@pytest.mark.parametrize(("encoding", "newline"), SAVED)
@pytest.mark.parametrize("form", CONFIGS)
def test_every_form_gives_the_same_config(tmp_path, form, encoding, newline):
    path = tmp_path / "config.yaml"
    path.write_text(CONFIGS[form], encoding, newline=newline)
    policy = parse_policy(read_text(path, "config"), "config.yaml")
    assert policy == parse_policy(PLAIN, "plain")
    assert (policy.surge, policy.interval, policy.budgets.per_hour) == (False, 90, 10)
    assert (policy.traffic.weight, policy.traffic.worth_a_move) == (0.125, 1.5e6)


@pytest.mark.parametrize(
    ("resource", "spellings", "meant"),
    [
        ("cpu", ["1500m", "1.5", 1.5, "+1.5", "15e-1", "0.15E1", "1500000u", "1500000000n"], 1500),
        ("cpu", [2, "2", "2.", "2.000", "02", "0.002k", " 2 "], 2000),
        ("cpu", [".5", "0.4991", "499.1m"], 500),
        ("memory", ["1.5Gi", "1536Mi", "1572864Ki", 1610612736, "1610612736000m"], 3 * 2**29),
        (
            "memory",
            ["2G", "2000M", "2000000k", "2e9", "2E+9", 2e9, "0.002T", ".000002P"],
            2 * 10**9,
        ),
        ("memory", ["1Pi", "1024Ti", "0.0009765625Ei"], 2**50),
        ("memory", ["0.001E", "1E15"], 10**15),
    ],
)
def test_every_spelling_of_a_quantity(resource, spellings, meant):
    assert [amount(resource, each) for each in spellings] == [meant] * len(spellings)


@pytest.mark.parametrize("text", ["", "1K", "1gi", "1GB", "1 Gi", "1,5", "1e3Ki", "Mi", "nan"])
def test_what_kubernetes_refuses_is_no_quantity(text):
    with pytest.raises(ValueError, match="is not a quantity, such as"):
        amount("memory", text)


def loaded(path):
    store = Store()
    store.load(read_dump(path))
    return store.snapshot()


CLUSTER = listed(*flatten(node("a", "4", "16Gi"), deployment("web", "a", cpu="500m", memory="1Gi")))
AS_JSON, AS_YAML = json.dumps(CLUSTER, indent=4), yaml.dump(CLUSTER)
DUMPS = {
    "yaml": AS_YAML,
    "yaml documents": yaml.dump_all(CLUSTER["items"]),
    "json with tabs": json.dumps(CLUSTER, indent="\t"),
    "json with blank rows": "\n" + AS_JSON.replace("\n", "\n\n"),
    "yaml with a title and blank rows": "# Our cluster\n\n" + AS_YAML.replace("\n", "\n\n"),
    "other order": json.dumps(listed(*reversed(CLUSTER["items"])), sort_keys=True),
    "quantities as json numbers": AS_JSON.replace('"500m"', "0.5").replace('"4"', "4"),
    "quantities as yaml numbers": AS_YAML.replace("500m", "0.5").replace("1Gi", str(2**30)),
    "other quantities": AS_YAML.replace("500m", "5e-1").replace("16Gi", "16384Mi"),
    "numbers in quotes": json.dumps(json.loads(AS_JSON, parse_int=str)),
    "nulls for absent fields": AS_JSON.replace(
        '"containers":', '"hostNetwork": null, "schedulerName": null, "containers":'
    ).replace('"replicas":', '"paused": null, "replicas":'),
}


@pytest.mark.parametrize(("encoding", "newline"), [SAVED[0], SAVED[2]])
@pytest.mark.parametrize("form", DUMPS)
def test_every_form_gives_the_same_cluster(tmp_path, form, encoding, newline):
    (tmp_path / "plain").write_text(AS_JSON)
    (tmp_path / "other").write_text(DUMPS[form], encoding, newline=newline)
    plain, other = loaded(tmp_path / "plain"), loaded(tmp_path / "other")
    assert len(plain.pods) == len(plain.nodes) == len(plain.deployments) == 1
    assert other == plain
