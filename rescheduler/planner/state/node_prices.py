"""What each node costs: its price where one is known, and an estimate from its size elsewhere."""

from collections import defaultdict

import numpy as np

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.wire import label
from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.telemetry import HOURS_A_MONTH, Prices
from rescheduler.config.nodes import ON_DEMAND, SPOT, PriceList, hourly_price
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.nodes import Nodes

# A size is in cores. The large clouds charge about so many for a GiB, and for a GPU.
_CORES_A_GIB, _CORES_A_GPU = 0.1, 25.0
# A price for its size that is so many times the usual one, or so small a part of it, is a slip:
# a month's price, or cents. Spot prices and the dearest accelerators are within it.
_ABSURD = 50.0
_MOST_NAMED = 3


class NodePrices:
    """The nodes' hourly prices, with warnings about those that are missing or absurd."""

    def __init__(self, nodes: Nodes, listed: PriceList, measured: Prices) -> None:
        self._listed, self._measured = listed, measured
        self._problems: dict[str, list[str]] = defaultdict(list)
        sizes = nodes.columns.of(_size, float)
        read = nodes.columns.named("offers", self._offers, settings=(listed, measured)).tolist()
        first = np.array([offers[0] if offers else np.nan for offers, _ in read])
        rates = np.sort((first / sizes)[~np.isnan(first)])
        usual = (rates[rates.size // 2] if rates.size else 0.0) * sizes
        # [N]: the price that a source gives, or NaN.
        self.given = first
        for name, (_, problems) in zip(nodes.names, read, strict=True):
            for problem in problems:
                self._problems[problem].append(name)
        for n in np.flatnonzero((first < usual / _ABSURD) | (first > usual * _ABSURD)).tolist():
            self.given[n] = self._first_sound(nodes.names[n], read[n][0], usual[n])
        missing = np.isnan(self.given)
        # Whether `hourly` [N] is money. If not, it is the nodes' sizes.
        self.known = not missing.all()
        self.hourly = _estimated(self.given, sizes, nodes.spot) if self.known else sizes
        if self.known or listed:
            instead = "one is estimated from its size" if self.known else "its size stands in"
            problem = f"has no price, so {instead}: add it to nodes.prices"
            self._problems[problem] = [nodes.names[n] for n in np.flatnonzero(missing)]

    def monthly(self, nodes: Array | int) -> float | None:
        """Returns what a month of these nodes costs, or None if no price is known."""
        return round(float(self.hourly[nodes].sum()) * HOURS_A_MONTH, 2) if self.known else None

    def warnings(self) -> list[str]:
        """Names the nodes whose price is missing or is not believed."""
        return [
            f"node {_few(names)} {problem}"
            if len(names) == 1
            else f"each of the nodes {_few(names)} {problem}"
            for problem, names in self._problems.items()
            if names
        ]

    def _offers(self, node: Node) -> tuple[list[float], list[str]]:
        """Returns the sources' prices for a node, the one that wins first, and their problems."""
        kind = next(filter(None, (label(node.labels, k) for k in well_known.INSTANCE_TYPES)), "")
        offering = (kind, "spot" if node.spot else "on-demand", node.topology(well_known.ZONE))
        offers, problems = [], []
        for source, value in (
            (f"its annotation {well_known.HOURLY_PRICE}", node.price or None),
            ("nodes.prices", self._listed.get(kind, {}).get(SPOT if node.spot else ON_DEMAND)),
            ("OpenCost's series", self._measured.nodes.get(node.name)),
            ("Karpenter's series", self._measured.offerings.get(offering)),
        ):
            try:
                offers += [] if value is None else [hourly_price(value)]
            except ValueError:
                problems.append(
                    f"has a price in {source} that is no number above 0, and is ignored"
                )
        return offers, problems

    def _first_sound(self, name: str, offers: list[float], usual: float) -> float:
        for price in offers:
            if usual / _ABSURD <= price <= usual * _ABSURD:
                return price
            how = "above" if price > usual else "below"
            self._problems[
                f"has a price {_ABSURD:.0f} times or more {how} the usual one for its size, which "
                "is ignored: give the price of an hour"
            ].append(name)
        return np.nan


def _size(node: Node) -> float:
    offers = dict(node.allocatable)
    gpus = sum(count for name, count in offers.items() if name.endswith("/gpu"))
    cores = offers.get("cpu", 0) / 1000 + offers.get("memory", 0) / 2**30 * _CORES_A_GIB
    return max(cores + gpus * _CORES_A_GPU, 0.1)


def _estimated(given: Array, sizes: Array, spot: Array) -> Array:
    """Returns [N]: the prices, with each gap filled at the median rate of its capacity type."""
    hourly, known = given.copy(), ~np.isnan(given)
    for alike in (spot, ~spot):
        sample = known & alike if (known & alike).any() else known
        hourly[alike & ~known] = sizes[alike & ~known] * np.median((given / sizes)[sample])
    return hourly


def _few(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
