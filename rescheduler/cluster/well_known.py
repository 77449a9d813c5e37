"""The labels, annotations and names that we put on objects or look for."""

import re
from collections.abc import Iterable, Mapping

# On a pod, workload or namespace. On a pod or workload, "true" lifts our cautions about local
# storage, StatefulSets, unknown owners and budgets of zero. ALLOW_DOWNTIME also lets its last
# replica stop. Any other value pins.
EVICT = "rescheduler.io/evict"
ALLOW_DOWNTIME = "allow-downtime"
# A label or annotation on a namespace whose new pods are steered.
STEER_NEW_PODS = "rescheduler.io/steer-new-pods"
# On the namespace kube-system: the emergency stop. Any value but "false" stops, and says why.
PAUSED = "rescheduler.io/paused"
# On a node: "true" has it drained. The second says that its cordon is the drain's.
DRAIN = "rescheduler.io/drain"
CORDONED = "rescheduler.io/cordoned"
# On a node: the price of an hour.
HOURLY_PRICE = "rescheduler.io/hourly-price"

# The name of our scheduling gate, and a label on each pod that carries it.
GATE = "rescheduler.io/gated"
# Releases up to 0.2 detached a pod by moving its template hash to this label. It is only read.
HASH_PUT_ASIDE = "rescheduler.io/detached"
# An annotation on a pod whose deletion cost is ours. It keeps the owner's, or "" for none.
OWN_DELETION_COST = "rescheduler.io/deletion-cost-was"
# An annotation with the deletion cost by which we order a scale-in. Any other value is not ours.
RANK = "rescheduler.io/deletion-cost"
# An annotation on each pod that was given our gate. Lifting a gate counts as an edit of the spec.
STEERED = "rescheduler.io/steered"
# On a detached pod, the annotation that we have set for its node's autoscaler, as "key=value".
REPLACED = "rescheduler.io/replaced"
# Annotations on a steered or detached pod: its Move, and the nodes that we wrote into its affinity.
MOVE = "rescheduler.io/move"
PREFERRED = "rescheduler.io/preferred"
REQUIRED = "rescheduler.io/required"
# A label on a dry-run Move, which the webhook answers with an annotation of the same name.
PROBE = "rescheduler.io/probe"
# An annotation on the Evictions that we send, which `drain.assist` does not hold.
OWN_EVICTION = "rescheduler.io/own"
# A label on the Moves of one cycle that pay off only together: "<random>-<how many>".
GROUP = "rescheduler.io/group"

TEMPLATE_HASH = "pod-template-hash"
ROLLOUT_HASH = "rollouts-pod-template-hash"
# The labels by which a ReplicaSet tells its pods from those of other revisions.
HASH_LABELS = (ROLLOUT_HASH, TEMPLATE_HASH)
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
LOWEST_DELETION_COST = "-2147483647"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
HOSTNAME = "kubernetes.io/hostname"
LEGACY_TOPOLOGY = {
    ZONE: "failure-domain.beta.kubernetes.io/zone",
    REGION: "failure-domain.beta.kubernetes.io/region",
}
PLATFORM = ("kubernetes.io/os", "kubernetes.io/arch")
INSTANCE_TYPES = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")
# The labels of a node that Karpenter owns.
KARPENTER_POOLS = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")
# The labels that name a node's pool.
NODE_POOLS = (
    *KARPENTER_POOLS,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
)
# The labels of a node that its cloud can take back at any time, with their values in lower case.
SPOT = {
    "karpenter.sh/capacity-type": "spot",
    "eks.amazonaws.com/capacityType": "spot",
    "node.kubernetes.io/lifecycle": "spot",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "cloud.google.com/gke-provisioning": "spot",
    "kubernetes.azure.com/scalesetpriority": "spot",
    "kubernetes.azure.com/priority": "spot",
}
# The label of a node that is paid for whether it runs or not.
RESERVED = ("karpenter.sh/capacity-type", "reserved")
# Annotations on a pod whose requests a VerticalPodAutoscaler has set.
VPA_MARKS = ("vpaUpdates", "vpaInPlaceUpdated")
# The Cluster Autoscaler's marks: of a whole pod, and of the local volumes that it lists.
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
# The Cluster Autoscaler seeks no new node for a pod that has this.
NOT_RECREATED = "cluster-autoscaler.kubernetes.io/daemonset-pod"
# Karpenter's pin. On a pod it may be a duration, which counts from the pod's start.
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
# On a node, "true" in any of these keeps its autoscaler from removing it.
NODE_OPT_OUTS = (
    DO_NOT_DISRUPT,
    "karpenter.sh/do-not-consolidate",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
)

_SECONDS = {"h": 3600.0, "m": 60.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_SPAN = re.compile(r"([0-9]{1,18}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})([muµn]s|[hms])")

# Each annotation that can pin a pod, with the value that leaves it free.
_FREE_WHEN = {
    EVICT: "true",
    SAFE_TO_EVICT: "true",
    DO_NOT_DISRUPT: "false",
    "karpenter.sh/do-not-evict": "false",
    "descheduler.alpha.kubernetes.io/evict": "true",
    "descheduler.alpha.kubernetes.io/prefer-no-eviction": "false",
}
MIRROR = "kubernetes.io/config.mirror"
# Every annotation that is read of a pod.
ON_PODS = frozenset((*_FREE_WHEN, *VPA_MARKS, MOVE, PREFERRED, REQUIRED, SAFE_VOLUMES, MIRROR)) | {
    DELETION_COST,
    OWN_DELETION_COST,
    RANK,
    REPLACED,
    STEERED,
}


def pin(annotations: Mapping[str, str], labels: Mapping[str, str], *, pod: bool = True) -> str:
    """Returns the annotation that forbids moving an object's pods, as `key: "value"`, or "".

    A value that is unclear pins too. A pin that lapses is left to `pinned_for`, if this is a `pod`.
    """
    if _FREE_WHEN.keys().isdisjoint(annotations) and _FREE_WHEN.keys().isdisjoint(labels):
        return ""
    if pod and go_duration(annotations.get(DO_NOT_DISRUPT, "")):
        annotations = {key: value for key, value in annotations.items() if key != DO_NOT_DISRUPT}
    for key, free in _FREE_WHEN.items():
        # A label in place of the annotation is a slip whose meaning is plain.
        for value in (annotations.get(key), labels.get(key)):
            allowed = (free, ALLOW_DOWNTIME) if key == EVICT else (free,)
            if value is not None and value.strip().lower() not in allowed:
                return f'{key}: "{value}"'
    return ""


def pinned_for(annotations: Mapping[str, str]) -> float:
    """Returns the seconds from a pod's start for which a Go duration pins it, or 0."""
    text = annotations.get(DO_NOT_DISRUPT, "")
    return go_duration(text) if text and set_for_autoscaler(annotations) != DO_NOT_DISRUPT else 0.0


def set_for_autoscaler(annotations: Mapping[str, str]) -> str:
    """Returns the key of the annotation that `REPLACED` names, if it is still as we set it."""
    key, _, value = annotations.get(REPLACED, "").partition("=")
    return key if key in (DO_NOT_DISRUPT, NOT_RECREATED) and annotations.get(key) == value else ""


def go_duration(text: str) -> float:
    """Returns the seconds of a duration such as "1h30m", or 0 if the text is none."""
    if not text or _SPAN.sub("", text):
        return 0.0
    return sum(float(count) * _SECONDS[unit] for count, unit in _SPAN.findall(text))


def hash_label(labels: Mapping[str, str] | Iterable[tuple[str, str]]) -> str | None:
    """Returns the key of the template hash label, from a pod's or a template's labels."""
    keys = dict(labels)
    return next((key for key in HASH_LABELS if key in keys), None)
