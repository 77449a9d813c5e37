"""Records of RuntimeClasses."""

from rescheduler.cluster.selectors import Toleration
from rescheduler.cluster.wire import Object, Record, Wire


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
