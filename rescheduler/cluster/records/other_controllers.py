"""Records of DaemonSets, Jobs and ReplicationControllers.

We foresee none of their pods. But they can take an evicted pod's room in a quota.
"""

from rescheduler.cluster import kinds
from rescheduler.cluster.decoding.wire import Condition, Object, Record, Wire
from rescheduler.cluster.records.controllers import replica_failure


class OtherController(Record, frozen=True):
    """A DaemonSet, Job or ReplicationController."""

    kind: str
    namespace: str
    name: str
    # How many pods it wants now.
    replicas: int
    # Whether the API server is known to refuse to create them.
    refused: bool = False


class _DaemonSetStatus(Wire, frozen=True):
    desired_number_scheduled: int = 0


class WireDaemonSet(Object, frozen=True):
    """A DaemonSet as the API server sends it."""

    status: _DaemonSetStatus = _DaemonSetStatus()

    def record(self) -> OtherController:
        """Builds the record."""
        return OtherController(
            kinds.DAEMON_SET.name,
            self.metadata.namespace_or_default,
            self.metadata.name,
            self.status.desired_number_scheduled,
        )


class _JobSpec(Wire, frozen=True):
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False


class _JobStatus(Wire, frozen=True):
    succeeded: int = 0
    conditions: tuple[Condition, ...] | None = None


class WireJob(Object, frozen=True):
    """A Job as the API server sends it."""

    spec: _JobSpec = _JobSpec()
    status: _JobStatus = _JobStatus()

    def record(self) -> OtherController:
        """Builds the record."""
        spec, succeeded = self.spec, self.status.succeeded
        true = {each.type for each in self.status.conditions or () if each.status == "True"}
        over = not true.isdisjoint(("Complete", "Failed"))
        if spec.completions is None:
            wanted = 0 if succeeded else spec.parallelism
        else:
            wanted = min(spec.parallelism, spec.completions - succeeded)
        return OtherController(
            kinds.JOB.name,
            self.metadata.namespace_or_default,
            self.metadata.name,
            0 if over or spec.suspend else wanted,
        )


class _ReplicationSpec(Wire, frozen=True):
    replicas: int = 1


class _ReplicationStatus(Wire, frozen=True):
    conditions: tuple[Condition, ...] | None = None


class WireReplicationController(Object, frozen=True):
    """A ReplicationController as the API server sends it."""

    spec: _ReplicationSpec = _ReplicationSpec()
    status: _ReplicationStatus = _ReplicationStatus()

    def record(self) -> OtherController:
        """Builds the record."""
        return OtherController(
            kinds.REPLICATION_CONTROLLER.name,
            self.metadata.namespace_or_default,
            self.metadata.name,
            self.spec.replicas,
            replica_failure(self.status.conditions),
        )
