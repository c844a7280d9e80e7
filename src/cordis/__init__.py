"""A plugin kernel: typed services, typed events, and effects that are undone with their plugin."""

from cordis.config import Deferred, Options
from cordis.context import Context
from cordis.effects import Disposer, Effect
from cordis.errors import ConfigError, CordisError, culprit, describe, did_you_mean
from cordis.events import Bail, Emit, Event, Next, Parallel, Serial, Waterfall
from cordis.fiber import CONFIG_UPDATE, FIBER_STATE, FIBER_UPDATED, Fiber, State
from cordis.plugin import Plugin, Service
from cordis.registry import Entry, Registry
from cordis.services import Key

__all__ = [
    "CONFIG_UPDATE",
    "FIBER_STATE",
    "FIBER_UPDATED",
    "Bail",
    "ConfigError",
    "Context",
    "CordisError",
    "Deferred",
    "Disposer",
    "Effect",
    "Emit",
    "Entry",
    "Event",
    "Fiber",
    "Key",
    "Next",
    "Options",
    "Parallel",
    "Plugin",
    "Registry",
    "Serial",
    "Service",
    "State",
    "Waterfall",
    "culprit",
    "describe",
    "did_you_mean",
]
