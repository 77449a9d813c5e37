"""What nodes cost, by OpenCost's and Karpenter's series in Prometheus."""

import time
from collections.abc import Callable

from rescheduler.cluster.records.telemetry import Prices
from rescheduler.config.telemetry import Prometheus
from rescheduler.errors import UserError
from rescheduler.telemetry.prometheus import QueryError, Row, query

NODE_SERIES = "node_total_hourly_cost"
OFFERING_SERIES = "karpenter_cloudprovider_instance_type_offering_price_estimate"
# Prices change slowly, and Karpenter's series has thousands of rows.
_KEPT_FOR = 600.0


class PriceSource:
    """Reads hourly prices from Prometheus, and keeps the last good ones while it fails."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._due = clock, 0.0
        self._asked: Prometheus | None = None
        self._last = Prices()

    async def read(self, prometheus: Prometheus) -> tuple[Prices, tuple[str, ...]]:
        """Returns the prices, and warnings about the source.

        It never raises. Series that are simply absent are no cause for a warning.
        """
        if not prometheus.url:
            return Prices(), ()
        if prometheus == self._asked and self._clock() < self._due:
            return self._last, ()
        try:
            nodes = await _highest(prometheus, NODE_SERIES, "node")
            offered = await _highest(
                prometheus, OFFERING_SERIES, "instance_type, capacity_type, zone"
            )
        except UserError as error:
            # With no price lost, the warning about measured use says all there is to say.
            lost = self._last != Prices()
            return self._last, (f"node prices are out of date: {error}",) if lost else ()
        self._asked, self._due = prometheus, self._clock() + _KEPT_FOR
        self._last = Prices(
            {labels["node"]: price for labels, price in nodes if "node" in labels},
            {
                (of["instance_type"], of.get("capacity_type", ""), of.get("zone", "")): price
                for of, price in offered
                if "instance_type" in of
            },
        )
        return self._last, ()


async def _highest(prometheus: Prometheus, metric: str, labels: str) -> list[Row]:
    """Returns one row for each value of the labels, whatever copies a restart has left."""
    answer = await query(prometheus, f"max by ({labels}) ({prometheus.matchers.selector(metric)})")
    if answer.partial:
        raise QueryError(answer.partial)
    # A price that is no number reads as 0, which the planner names and does not believe.
    return [Row(of, price if 0 < price < 1e9 else 0.0) for of, price in answer.rows]
