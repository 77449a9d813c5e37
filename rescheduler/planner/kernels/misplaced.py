"""Which pods with a paying move are still worth moving once the better ones have gone."""

from rescheduler.planner.kernels.arrays import NOWHERE, Array, Arrays, whole
from rescheduler.planner.kernels.evaluator import evaluate_one, gain_of
from rescheduler.planner.kernels.state import put
from rescheduler.runtime.jit import kernel


@kernel
def still_worth_moving(m: Arrays, pods: Array, wanted: Array, looks: int, out: Array) -> None:
    """Sets out [X] bool for pods [X], each of which moves in its turn if that still pays.

    A pod tries its `wanted` node [X], and so many others in rotation. All are put back in the end.
    """
    other = 0
    for i in range(pods.size):
        p = whole(pods[i])
        best = NOWHERE
        most = m.classes[m.pods[p]["pod_class"]]["price"]
        for look in range(1 + looks):
            other = (other + 1) % m.every.size if look else other
            n = other if look else whole(wanted[i])
            if n != m.pods[p]["node"]:
                evaluate_one(m, p, n)
                if m.failures[n] == 0 and gain_of(m, n) > most:
                    best = n
                    most = gain_of(m, n)
        out[i] = best != NOWHERE
        if out[i]:
            put(m, p, best, NOWHERE)
    for i in range(pods.size):
        if out[i]:
            put(m, pods[i], m.pods[pods[i]]["home"], NOWHERE)
