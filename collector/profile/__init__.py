"""The data model and its on-disk form."""

from collector.errors import PmuscopeError

__all__ = ["PmuscopeError"]
