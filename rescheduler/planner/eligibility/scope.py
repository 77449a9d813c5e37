"""The config's scope, under its former path."""

from rescheduler.config.scope import InScope

__all__ = ["InScope"]
