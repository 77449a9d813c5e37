"""Scratch space is no bar to a move, and what may be data is."""

import pytest

from rescheduler.cluster.well_known import SAFE_TO_EVICT, SAFE_VOLUMES
from rescheduler.sandbox.objects import node
from tests.kit import cases as c
from tests.kit.cases import patched, web
from tests.kit.groups import pair
from tests.kit.planning import planned
from tests.kit.verdicts import annotated, moves, stays

TMP = {"name": "tmp", "emptyDir": {}}
STORE = {"name": "store", "hostPath": {"path": "/mnt/store"}}
MESH = {"name": "mesh", "emptyDir": {"medium": "Memory"}}


def declaring(*volumes, on="a", **more):
    return web(on, cpu=1, spec={"volumes": list(volumes)}, **more)


def running_with(subject, *volumes):
    return patched(subject, "Pod", {"spec": {"volumes": list(volumes)}})


def allowing(**keys):
    return {"config": {"allow": keys}}


def test_an_injected_empty_dir_is_scratch_and_an_injected_host_path_is_not():
    assert moves(running_with(web(), MESH), **allowing(emptyDir="never"))
    assert "the hostPath store" in stays(running_with(web(), MESH, STORE)).reason
    assert "the emptyDir tmp" in stays(running_with(declaring(TMP), MESH, TMP)).reason


def mounting(volume, *mounts, init=(), sidecar=(), on="a", beside="main"):
    """Each mount is a path, with ":ro" if it is read-only."""

    def container(name, paths):
        listed = [
            {"name": volume["name"], "mountPath": path.split(":")[0], "readOnly": ":ro" in path}
            for path in paths
        ]
        return {"name": name, "volumeMounts": listed}

    main = c.sized({"cpu": 1})["containers"][0] | container(beside, mounts)
    first = [container("init", init), container("side", sidecar) | {"restartPolicy": "Always"}]
    return web(on, spec={"volumes": [volume], "containers": [main], "initContainers": first})


@pytest.mark.parametrize("on", ["a", "aa"])
@pytest.mark.parametrize(
    ("mounts", "more", "scratch"),
    [
        (["/tmp"], {}, True),
        (["/var/run/", "/dev/shm", "/run/app/sockets"], {}, True),
        (["/etc/app:ro"], {"init": ["/out"]}, True),
        (["/data"], {}, False),
        (["/tmp", "/data"], {}, False),
        (["/tmpdata"], {}, False),
        (["/tmp/../data"], {}, False),
        (["/etc/app"], {"init": ["/out"]}, False),
        (["/etc/app:ro"], {"sidecar": ["/out"]}, False),
        ([], {}, False),
    ],
)
def test_an_empty_dir_is_data_until_its_mounts_show_it_to_be_scratch(on, mounts, more, scratch):
    subject = mounting(TMP, *mounts, on=on, **more)
    assert moves(subject) if scratch else stays(subject).code == "local-storage"


def test_a_refusal_names_each_volume_and_the_annotation_that_frees_the_pod():
    subject = declaring(TMP, MESH, on="aa")
    reason = stays(subject).reason
    assert "the emptyDir tmp and the emptyDir mesh" in reason
    assert f'{SAFE_VOLUMES}: "tmp,mesh"' in reason
    assert moves(patched(subject, "Pod", annotated({SAFE_VOLUMES: "tmp,mesh"})))


@pytest.mark.parametrize(
    ("name", "container"),
    [
        ("istio-data", "istio-proxy"),
        ("linkerd-identity-end-entity", "linkerd-proxy"),
        ("vault-secrets", "vault-agent"),
    ],
)
def test_what_an_injector_wrote_into_the_template_is_scratch(name, container):
    volume = {"name": name, "emptyDir": {}}
    assert moves(mounting(volume, "/var/lib/x", beside=container))
    assert stays(mounting(volume, "/var/lib/x")).code == "local-storage"


@pytest.mark.parametrize(
    ("source", "mount", "free"),
    [
        ({"path": "/opt/agent/api", "type": "Socket"}, "/api", True),
        ({"path": "/opt/agent/api.sock"}, "/api", True),
        ({"path": "/var/run/datadog"}, "/api", True),
        ({"path": "/var/lib/kubelet/plugins/driver.example.com"}, "/csi", True),
        ({"path": "/etc/ssl/certs"}, "/certs:ro", True),
        ({"path": "/var/lib/app"}, "/data", False),
        ({"path": "/var/lib/app"}, "/tmp", False),
    ],
)
def test_a_host_path_of_a_socket_or_one_that_is_only_read_is_no_data(source, mount, free):
    subject = mounting({"name": "host", "hostPath": source}, mount)
    assert moves(subject) if free else stays(subject).code == "local-storage"


@pytest.mark.parametrize(("daemons_on", "wanted"), [("abc", ["b", "c"]), ("ab", ["b"])])
def test_a_pod_goes_only_where_the_daemon_behind_its_socket_runs(daemons_on, wanted):
    socket = {"name": "csi", "hostPath": {"path": "/var/lib/kubelet/plugins/disk.example.com"}}
    spec = {"volumes": [socket]}
    plan = planned(map(node, "abc"), c.daemons(daemons_on, spec=spec), web("aaa", spec=spec))
    assert sorted(move.target for move in plan.moves) == wanted


def test_the_config_can_take_an_empty_dir_for_scratch_where_replicas_are_interchangeable():
    assert moves(declaring(TMP, on="aa"), **allowing(emptyDir="replicated"))
    assert stays(mounting(TMP, "/tmp"), **allowing(emptyDir="replicated")).code == "local-storage"
    assert stays(mounting(TMP, "/tmp"), **allowing(emptyDir="never")).code == "local-storage"
    assert moves(declaring(TMP), **allowing(emptyDir="always"))
    assert stays(declaring(TMP, on="aa"), **allowing(emptyDir="never")).code == "local-storage"
    assert stays(declaring(STORE, on="aa"), **allowing(emptyDir="always")).code == "local-storage"
    members = pair("web", cpu=1, spec={"volumes": [TMP]})
    assert stays(members, **allowing(statefulSets=True)).code == "local-storage"
    assert moves(members, **allowing(statefulSets=True, emptyDir="always"))


@pytest.mark.parametrize(
    ("marks", "partly"),
    [
        ({SAFE_VOLUMES: "store, tmp"}, {SAFE_VOLUMES: "store,tmp2"}),
        ({SAFE_TO_EVICT: "true"}, {SAFE_VOLUMES: "tmp"}),
        (c.OPT_IN, {}),
    ],
)
def test_a_volume_that_its_pod_marks_as_safe_is_no_bar(marks, partly):
    subject = declaring(TMP, STORE)
    assert moves(patched(subject, "Pod", annotated(marks)))
    assert stays(patched(subject, "Pod", annotated(partly))).code == "local-storage"


def test_only_the_opt_in_frees_a_pod_from_a_local_volume():
    disk = c.claim("data", "ReadWriteMany", hostPath={"path": "/data"})
    marked = web(spec=c.mounting("data"), annotations={SAFE_TO_EVICT: "true"})
    assert "the local volume" in stays(marked, disk).reason
    assert moves(patched(marked, "Deployment", annotated(c.OPT_IN)), disk)


@pytest.mark.parametrize(
    "subject",
    [
        running_with(web(), MESH),
        mounting(TMP, "/tmp"),
        declaring(STORE, annotations={SAFE_VOLUMES: "store"}),
        declaring(STORE, annotations=c.OPT_IN),
    ],
)
def test_a_config_that_sets_local_storage_decides_for_every_volume(subject):
    assert moves(subject)
    assert stays(subject, **allowing(localStorage="no")).code == "local-storage"
    assert moves(subject, **allowing(localStorage=True, emptyDir="never"))
