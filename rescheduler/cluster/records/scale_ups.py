"""Records of the Events by which the Cluster Autoscaler says that it adds a node for a pod."""

from rescheduler.cluster.decoding.wire import Object, Record, Wire, seconds

REASON = "TriggeredScaleUp"


class ScaleUp(Record, frozen=True):
    """A node that was asked for. `pod_uid` is "" for an Event of any other reason."""

    pod_uid: str
    at: float


class _Reference(Wire, frozen=True):
    uid: str = ""


class WireScaleUp(Object, frozen=True):
    """An Event as the API server sends it."""

    reason: str = ""
    involved_object: _Reference = _Reference()
    last_timestamp: str | None = None

    def record(self) -> ScaleUp:
        """Builds the record."""
        at = seconds(self.last_timestamp or self.metadata.creation_timestamp)
        return ScaleUp(self.involved_object.uid if self.reason == REASON else "", at)
