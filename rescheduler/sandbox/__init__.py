"""A real control plane on loopback, for the demo, tests and benchmarks."""

from rescheduler.sandbox.box import Sandbox
from rescheduler.sandbox.polling import until
from rescheduler.sandbox.processes import free_port
from rescheduler.sandbox.prometheus import Prometheus, Series

__all__ = ["Prometheus", "Sandbox", "Series", "free_port", "until"]
