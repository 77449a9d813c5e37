"""Records of RuntimeClasses."""

from rescheduler.cluster.decoding.wire import Object, Record, Wire
from rescheduler.cluster.records.selectors import Toleration


class RuntimeClass(Record, frozen=True):
    """A RuntimeClass, with the tolerations that admission gives to each of its pods."""

    tolerations: tuple[Toleration, ...]


class _Scheduling(Wire, frozen=True):
    tolerations: tuple[Toleration, ...] | None = None


class WireRuntimeClass(Object, frozen=True):
    """A RuntimeClass as the API server sends it."""

    scheduling: _Scheduling = _Scheduling()

    def record(self) -> RuntimeClass:
        """Builds the record."""
        return RuntimeClass(self.scheduling.tolerations or ())
