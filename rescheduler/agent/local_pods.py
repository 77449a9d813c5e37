"""Tracks the pods of the agent's own node."""

from msgspec import Raw

from rescheduler.agent import pods
from rescheduler.agent.pods import Name, Pod

# A pod's last bytes may be read only in the round after the one in which it left.
LINGER_ROUNDS = 2


class LocalPods:
    """A watch sink that keeps this node's pods, and for two rounds those that have gone."""

    def __init__(self) -> None:
        self._running: dict[str, Pod] = {}
        self._left: dict[str, tuple[Pod, int]] = {}
        self._listed: list[Pod] = []
        # The length of a packed address of the cluster's primary family.
        self.primary = 0

    def next_round(self) -> dict[bytes, Name]:
        """Starts a round, and returns the workload at each local address.

        If two pods show one address, a running pod wins, and then the newer one.
        """
        left = [pod for pod, _ in self._left.values()]
        self._left = {uid: (pod, n - 1) for uid, (pod, n) in self._left.items() if n > 1}
        return {
            address: pod.workload
            for group in (left, list(self._running.values()))
            for pod in sorted(group, key=lambda pod: pod.created)
            for address in pod.addresses
        }

    def begin(self) -> None:
        """Starts a new list, and discards any earlier one that was not committed."""
        self._listed = []

    def listed(self, item: Raw) -> None:
        """Adds a pod to the list in progress."""
        self._listed.append(pods.decode(item))

    def commit(self) -> None:
        """Applies the completed list. Pods that it lacks count as gone."""
        for uid in self._running.keys() - {pod.uid for pod in self._listed}:
            self._leave(uid)
        for pod in self._listed:
            self._see(pod)
        self._listed = []

    def put(self, item: Raw) -> None:
        """Stores a pod that was added or modified."""
        self._see(pods.decode(item))

    def drop(self, item: Raw) -> None:
        """Marks a deleted pod as gone."""
        self._leave(pods.decode(item).uid)

    def _see(self, pod: Pod) -> None:
        known = self._running.get(pod.uid)
        # A pod so brief that it was never shown running gets its address as it finishes.
        if pod.addresses and (known or not pod.finished):
            self._running[pod.uid] = pod
            self.primary = len(pod.addresses[0])
        elif not known and not pod.finished:
            self._running[pod.uid] = pod
        if pod.finished:
            self._leave(pod.uid)

    def _leave(self, uid: str) -> None:
        if pod := self._running.pop(uid, None):
            self._left[uid] = pod, LINGER_ROUNDS
