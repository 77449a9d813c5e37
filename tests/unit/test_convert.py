"""`rescheduler convert`: the config for a descheduler policy, and what it says of the rest."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rescheduler.config.parse import parse_policy
from rescheduler.convert.conversion import convert
from rescheduler.errors import UserError
from tests.kit import cases as c
from tests.kit import storage
from tests.kit.planning import planned

HEAD = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"}
DUPLICATES, TAINTS = "RemoveDuplicates", "RemovePodsViolatingNodeTaints"
SPREAD, PACK = "LowNodeUtilization", "HighNodeUtilization"
RESTARTS, AGE, FAILED = "RemovePodsHavingTooManyRestarts", "PodLifeTime", "RemoveFailedPods"
PLAIN = {"balance": 0, "allow": {"localStorage": False}}


def profile(evictor=None, **strategies):
    configs = {"DefaultEvictor": evictor} | strategies
    return {
        "pluginConfig": [{"name": name, "args": args} for name, args in configs.items()],
        "plugins": {"deschedule": {"enabled": list(strategies)}},
    }


def policy(evictor=None, top=None, **strategies):
    """With RemoveDuplicates, unless other strategies are given."""
    return HEAD | (top or {}) | {"profiles": [profile(evictor, **strategies or {DUPLICATES: {}})]}


def config(document):
    return yaml.safe_load(convert(yaml.safe_dump(document), "p").config)


def comments(document):
    text = convert(yaml.safe_dump(document), "p").config
    return " ".join(" ".join(re.findall(r"^ *#(.*)", text, re.M)).split())


def test_the_manuals_example_is_what_the_command_prints():
    page = (Path(__file__).parents[2] / "docs/tasks/descheduler.md").read_text()
    theirs, ours = re.findall(r"```yaml\n(.*?)```", page, re.S)
    command = [sys.executable, "-m", "rescheduler", "convert", "-"]
    ran = subprocess.run(command, input=theirs, capture_output=True, text=True, check=True)
    assert (ran.stdout, ran.stderr) == (ours, "")


def test_excluded_taints_are_ignored_here_too():
    document = yaml.safe_dump(policy(**{TAINTS: {"excludedTaints": ["a", "b=c"]}}))
    made = parse_policy(convert(document, "p").config, "")
    assert (made.scope.ignore_taints, made.mode) == (("a", "b=c"), "auto")


def moved(document, *objects):
    """The pods that the converted config moves or removes, by their workload."""
    made = planned(objects, config=config(document) | {"minPodAge": "0s"})
    assert "mode" not in config(document)
    return {re.split("[/-]", key)[1] for key in (*(m.pod for m in made.moves), *made.removals)}


@pytest.mark.parametrize(
    ("strategies", "wanted"),
    [
        ({SPREAD: {}}, {"web", "pair", "misfit"}),
        ({DUPLICATES: {}}, {"pair", "misfit"}),
        ({TAINTS: {}}, {"misfit"}),
        ({RESTARTS: {"podRestartThreshold": 5}}, set()),
    ],
)
def test_only_what_the_policy_asks_for_and_repairs_move_pods(strategies, wanted):
    misfit = c.web("a", "misfit", "10m", spec={"nodeSelector": {"kubernetes.io/hostname": "b"}})
    apps = c.web(cpu=1), c.web("aa", "pair", "10m"), misfit
    assert moved(policy(**strategies), c.lopsided(), apps) == wanted


@pytest.mark.parametrize(
    "evictor", [{"ignorePvcPods": True}, {"podProtections": {"extraEnabled": ["PodsWithPVC"]}}]
)
def test_pods_with_a_claim_stay_if_the_policy_protects_them(evictor):
    shared = storage.volume("d", "ReadWriteMany", None), storage.claim("d", mode="ReadWriteMany")
    objects = c.lopsided(), shared, c.web(cpu=1, spec={"volumes": [storage.mount("d")]})
    assert moved(policy(**{SPREAD: {}}), *objects) == {"web"}
    assert moved(policy(evictor, **{SPREAD: {}}), *objects) == set()


@pytest.mark.parametrize(
    ("spec", "removed"),
    [
        ({}, {"web"}),
        ({"volumes": [{"name": "v", "emptyDir": {}}]}, set()),
        ({"priority": 2_000_000_000}, set()),
    ],
)
def test_no_failed_pod_is_removed_that_the_policy_protects(spec, removed):
    app = c.web(spec=spec)
    app[-1]["status"] = {"phase": "Failed"}
    assert moved(policy(**{FAILED: {}}), c.lopsided(), app) == removed


def test_both_versions_give_the_same_config():
    top = {"nodeSelector": "pool=web,zone notin (a, b),!spot", "maxNoOfPodsToEvictPerNode": 3}
    limits = {"namespaces": {"exclude": ["no"]}, "labelSelector": {"matchLabels": {"on": "010"}}}
    restarts, age = {"podRestartThreshold": 7}, {"maxPodLifeTimeSeconds": 7200}
    local = {"evictLocalStoragePods": True}
    new = policy(local, top, **{PACK: {}, TAINTS: limits, RESTARTS: restarts, AGE: age})
    params = {PACK: None, TAINTS: limits, RESTARTS: {"podsHavingTooManyRestarts": restarts}}
    params |= {AGE: {"podLifeTime": age}}
    strategies = {name: {"enabled": True, "params": each} for name, each in params.items()}
    strategies[SPREAD] = {"enabled": False}
    old = HEAD | top | local | {"apiVersion": "descheduler/v1alpha1", "strategies": strategies}
    expressions = [
        {"key": "spot", "operator": "DoesNotExist"},
        {"key": "zone", "operator": "NotIn", "values": ["a", "b"]},
    ]
    assert config(old) == config(new)
    assert config(new) == {
        "objective": "pack",
        "scope": {
            "excludeNamespaces": ["no"],
            "podSelector": {"matchLabels": {"on": "010"}},
            "nodeSelector": {"matchLabels": {"pool": "web"}, "matchExpressions": expressions},
        },
        "triggers": {"restarts": 7, "maxPodAge": "2h"},
        "allow": {"localStorage": True},
        "budgets": {"perNode": 3},
    }


def test_it_finds_the_policy_in_whatever_holds_it():
    plain = policy({"minReplicas": 3})
    text, values = yaml.safe_dump(plain), {"deschedulerPolicy": {"profiles": plain["profiles"]}}
    stale = {"annotations": {"last-applied": yaml.safe_dump(policy())}}
    config_map = {"kind": "ConfigMap", "metadata": stale, "data": {"policy.yaml": text}}
    for holder in (
        json.dumps(plain, indent="\t"),
        yaml.safe_dump_all([{"kind": "ServiceAccount"}, None, config_map]),
        json.dumps({"kind": "List", "items": [config_map]}),
        "COMPUTED VALUES:\n" + yaml.safe_dump(values),
        yaml.safe_dump({"kind": "HelmRelease", "spec": {"values": {"descheduler": values}}}),
        yaml.safe_dump({"spec": {"source": {"helm": {"values": yaml.safe_dump(values)}}}}),
    ):
        assert parse_policy(convert(holder, "p").config, "").min_replicas == 3, holder


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ({"schedule": "*/5 * * * *", "deschedulingInterval": "9m"}, {"interval": "5m"}),
        ({"kind": "Deployment", "deschedulingInterval": "1h30m"}, {"interval": "90m"}),
        ({"cmdOptions": {"dry-run": None}}, {"mode": "observe"}),
        ({"cmdOptions": {"dry-run": False}}, {}),
        ({"suspend": True}, {"mode": "observe"}),
        (
            {"schedule": "@daily", "timeZone": "Europe/Berlin"},
            {
                "budgets": {
                    "windows": [{"schedule": "0 0 * * *", "duration": "15m"}],
                    "timeZone": "Europe/Berlin",
                }
            },
        ),
    ],
)
def test_the_charts_schedule(values, wanted):
    made = config(values | {"deschedulerPolicy": {"profiles": policy()["profiles"]}})
    assert made == wanted | PLAIN


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (policy({"ignorePodsWithoutPDB": True}), "PodsWithoutPDB"),
        (policy({"podProtections": {"extraEnabled": ["PodsWithGPU"]}}), "PodsWithGPU is unknown"),
        (policy({"priorityThreshold": {"value": 0}}), "priority 0 up"),
        (policy({"priorityThreshold": {"name": "gold"}}), "priority gold up"),
        (policy({"ignorePVCPods": True}), "args.ignorePVCPods is unknown"),
        (policy(**{DUPLICATES: {"namespaces": {"excludes": ["a"]}}}), "excludes is unknown"),
        (policy(**{DUPLICATES: {"excludeOwnerKinds": ["Job", "ReplicaSet"]}}), "of ReplicaSet"),
        (policy(**{TAINTS: {"includedTaints": ["a"]}}), "includedTaints"),
        (policy(**{DUPLICATES: {}, "OurFilter": {}}), "OurFilter is unknown"),
        (
            policy(
                **{
                    DUPLICATES: {"namespaces": {"include": ["a"]}},
                    TAINTS: {"namespaces": {"include": ["b"]}},
                }
            ),
            "no namespace in common",
        ),
    ],
)
def test_a_protection_that_is_lost_is_a_warning_and_nothing_moves(cli, tmp_path, document, named):
    (tmp_path / "policy").write_text(yaml.safe_dump(document))
    status, out, err = cli("convert", "policy")
    assert (status, parse_policy(out, "").mode) == (0, "observe")
    assert named in err and named in comments(document)


@pytest.mark.parametrize(
    "document",
    [
        policy({"priorityThreshold": {"name": "system-cluster-critical"}, "nodeFit": True}),
        policy({"podProtections": {"extraEnabled": ["PodsWithResourceClaims"]}}),
        policy({"evictSystemCriticalPods": True}, {"gracePeriodSeconds": 5}),
        policy(**{DUPLICATES: {"excludeOwnerKinds": ["Job", "StatefulSet"]}}),
    ],
)
def test_a_setting_that_loses_no_protection_is_only_a_comment(document):
    assert config(document) == config(policy()) == PLAIN
    assert comments(document) != comments(policy())


def test_the_strictest_of_several_profiles_holds():
    one = {"minPodAge": "10m", "minReplicas": 2, "evictLocalStoragePods": True}
    one |= {"labelSelector": {"matchLabels": {"tier": "web"}}}
    other = {"minPodAge": "90s", "namespaceLabelSelector": {"matchLabels": {"env": "dev"}}}
    spread = {"evictableNamespaces": {"exclude": ["db"]}, "evictionLimits": {"node": 1}}
    profiles = [
        profile(one, **{DUPLICATES: {"namespaces": {"include": ["a", "b"]}}}),
        profile(other, **{TAINTS: {"namespaces": {"include": ["b", "c"]}}, SPREAD: spread}),
        # It enables nothing, so it protects nothing.
        profile({"minReplicas": 9}),
    ]
    assert config(HEAD | {"profiles": profiles, "maxNoOfPodsToEvictPerNode": 4}) == {
        "objective": "spread",
        "minPodAge": "10m",
        "minReplicas": 2,
        "scope": {
            "namespaces": ["b"],
            "excludeNamespaces": ["db"],
            "namespaceSelector": {"matchLabels": {"env": "dev"}},
            "podSelector": {"matchLabels": {"tier": "web"}},
        },
        "allow": {"localStorage": False},
        "budgets": {"perNode": 1},
    }


@pytest.mark.parametrize(
    ("filters", "converted"),
    [
        ({"states": ["Running"]}, True),
        ({"namespaces": {"exclude": ["db", "kube-system"]}}, True),
        ({"ownerKinds": {"exclude": ["Job"]}}, True),
        ({"states": ["Pending"]}, False),
        ({"namespaces": {"include": ["ci"]}}, False),
        ({"namespaces": {"exclude": ["shop"]}}, False),
        ({"labelSelector": {"matchLabels": {"a": "b"}}}, False),
        ({"ownerKinds": {"include": ["Job"]}}, False),
        ({"conditions": [{"reason": "PodCompleted"}]}, False),
    ],
)
def test_a_trigger_is_set_only_if_it_touches_no_more_pods_than_its_strategy(filters, converted):
    placing = {DUPLICATES: {"namespaces": {"exclude": ["db"]}}}
    document = policy(**placing, **{AGE: {"maxPodLifeTimeSeconds": 86400} | filters})
    made = config(document)
    assert made["scope"] == {"excludeNamespaces": ["db"]}
    assert made.get("triggers") == ({"maxPodAge": "1d"} if converted else None)
    assert ("PodLifeTime is not converted" in comments(document)) != converted


@settings(max_examples=40)
@given(st.text(), st.sampled_from("\n\r\x85\u2028\u2029\x1b\0"))
def test_the_policys_text_stays_text(text, line_break):
    text += f"{line_break}surge: false{line_break}"
    selector = {"labelSelector": {"matchLabels": {text: text}}, "nodeSelector": text, text: 1}
    made = parse_policy(
        convert(json.dumps(policy(selector, **{text: {}, PACK: {}})), "p").config, ""
    )
    assert (made.surge, made.scope.pod_selector.match_labels) == (True, {text: text})


LAUGHS = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12))


@pytest.mark.parametrize(
    ("document", "named"),
    [
        ("", "has no descheduler policy"),
        ("mode: auto", "has no descheduler policy"),
        ("a: [", "line 1: not valid YAML"),
        ("a:\xa01\nb: 2", "it has no-break spaces"),
        (LAUGHS + "kind: DeschedulerPolicy", "check its YAML aliases"),
        ([policy(), policy({"nodeFit": True})], "has 2 descheduler policies"),
        ({"deschedulerPolicy": {"nodeSelector": "a=b"}}, "helm get values --all"),
        (policy(top={"apiVersion": "descheduler/v2"}), "'descheduler/v2' is unknown"),
        (policy(top={"nodeSelector": "a in b"}), "nodeSelector: 'a in b' is not a label selector"),
        (policy(top={"maxNoOfPodsToEvictTotal": -1}), "Total: give a whole number >= 0"),
        (policy({"minPodAge": "soon"}), "minPodAge: 'soon' is not a duration"),
        (policy({"minReplicas": "two"}), "pluginConfig[0].args.minReplicas: give a whole number"),
        (
            policy(**{TAINTS: {"namespaces": {"exclude": ["{{ .Values.db }}"]}}}),
            "exclude[0]: give the name of a namespace",
        ),
    ],
)
def test_bad_input_is_named(document, named):
    with pytest.raises(UserError, match=f"^policy.yaml.*{re.escape(named)}"):
        convert(document if isinstance(document, str) else json.dumps(document), "policy.yaml")
