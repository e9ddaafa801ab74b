"""Hardware performance counters for Linux. What `__all__` names is the whole public API."""

from collector.errors import PmuscopeError
from pmuscope.api import EventCount, Profile, collect, count, open_profile

__version__ = "0.1.0"
__all__ = ["EventCount", "PmuscopeError", "Profile", "collect", "count", "open_profile"]
