"""Imports the parts of kubernetes-asyncio that we use, without its generated APIs and models.

Its packages import every generated class, which takes 40 MiB of the agent's 100 and half a second
of each command. We decode with msgspec and use none of them.
"""

import importlib
import importlib.util
import sys
from typing import Any


def _defer_init(package: str) -> None:
    """Registers a package whose `__init__` runs only when a name that it defines is asked for."""
    spec = importlib.util.find_spec(package)
    if package in sys.modules or spec is None or spec.loader is None:
        return
    module, loader = importlib.util.module_from_spec(spec), spec.loader

    def run_init(name: str) -> Any:
        # Tools such as `inspect` probe every loaded module for special names.
        if name.startswith("__") and name not in ("__all__", "__version__"):
            raise AttributeError(name)
        del vars(module)["__getattr__"]
        loader.exec_module(module)
        return getattr(module, name)

    vars(module)["__getattr__"] = run_init
    sys.modules[package] = module
    parent, _, child = package.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


for _package in ("", ".client", ".client.models"):
    _defer_init(f"kubernetes_asyncio{_package}")

RESTClientObject = importlib.import_module("kubernetes_asyncio.client.rest").RESTClientObject
Configuration = importlib.import_module("kubernetes_asyncio.client.configuration").Configuration
# The config loaders import these two names from the package, which would run its `__init__`.
vars(sys.modules["kubernetes_asyncio.client"]).update(
    ApiClient=importlib.import_module("kubernetes_asyncio.client.api_client").ApiClient,
    Configuration=Configuration,
)
_config = importlib.import_module("kubernetes_asyncio.config")
load_incluster_config = _config.load_incluster_config
load_kube_config_from_dict = _config.load_kube_config_from_dict
