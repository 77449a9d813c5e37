"""The `nodes` section of the config: what nodes cost, who removes them, and how full they get."""

import re
from typing import Any, Self

from rescheduler.config.values import Duration, Section, Share, decimal_point

ON_DEMAND, SPOT = "onDemand", "spot"
_PRICE_FORMS = "write {m6i.large: 0.096}, or {m6i.large: {onDemand: 0.096, spot: 0.04}}"
_OWNER_FORMS = "write auto, all or none, or their labels as in {pool: [web, batch]}"
_OWNER_WORDS = {
    "auto": "auto",
    **dict.fromkeys(("all", "true", "yes", "on"), "all"),
    **dict.fromkeys(("none", "false", "no", "off"), "none"),
}


class PriceList(dict[str, dict[str, float]]):
    """The price of an hour, by instance type and then by capacity type."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))

    @classmethod
    def parse(cls, value: Any) -> Self:
        """Parses prices by instance type. A bare price is that of an on-demand node."""
        if not isinstance(value, dict):
            raise ValueError(f"give a price for each instance type: {_PRICE_FORMS}")
        return cls({str(name): _by_capacity(name, each) for name, each in value.items()})


def _by_capacity(instance_type: str, value: Any) -> dict[str, float]:
    prices = {}
    for key, text in (value if isinstance(value, dict) else {ON_DEMAND: value}).items():
        capacity = {"ondemand": ON_DEMAND, "spot": SPOT}.get(re.sub("[-_ ]", "", str(key).lower()))
        if capacity is None:
            raise ValueError(f"{instance_type}: {key} is not a capacity type: {_PRICE_FORMS}")
        try:
            prices[capacity] = hourly_price(text)
        except ValueError as error:
            raise ValueError(f"{instance_type}: {error}") from None
    return prices


def hourly_price(value: Any) -> float:
    """Parses the price of an hour, or raises a ValueError that shows the form."""
    text = decimal_point(value)
    if (
        not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text)
        or not 0 < float(text) < 1e9
    ):
        raise ValueError(f"{value!r:.40} is not a price above 0: write a number, as in 0.096")
    return float(text)


class Autoscaled(str):
    """The nodes that an autoscaler owns: `auto`, `all`, `none`, or labels as in `pool=a,pool=b`.

    A node needs every key, with any of that key's values.
    """

    @classmethod
    def parse(cls, value: Any) -> Self:
        """Parses one of the words, or labels, or raises a ValueError that shows the forms."""
        if word := _OWNER_WORDS.get(str(value).strip().lower()):
            return cls(word)
        if isinstance(value, dict) and list(value) == ["matchLabels"]:
            value = value["matchLabels"]
        if isinstance(value, dict):
            lists = {k: v if isinstance(v, list) else [v] for k, v in value.items()}
            pairs = [f"{key}={each}" for key, values in lists.items() for each in values]
        else:
            pairs = str(value).replace(" ", "").split(",")
        if not pairs or not all(re.fullmatch(r"[\w./-]+=[\w.-]*", pair) for pair in pairs):
            raise ValueError(f"{value!r} names no nodes: {_OWNER_FORMS}")
        return cls(",".join(pairs))

    def labels(self) -> dict[str, tuple[str, ...]]:
        """Returns each label's values, or nothing if it is one of the words."""
        pairs = [pair.split("=") for pair in self.split(",") if "=" in pair]
        return {key: tuple(v for k, v in pairs if k == key) for key, _ in pairs}


class NodesPolicy(Section, frozen=True):
    """The `nodes` section."""

    prices: PriceList = PriceList()
    headroom: Share = Share(0)
    autoscaled: Autoscaled = Autoscaled("auto")
    removal_delay: Duration = Duration(600)

    def __post_init__(self) -> None:
        if self.removal_delay < 1:
            raise ValueError("removalDelay must be at least 1s")
