"""From a `Profile` to findings, as plain values. Not public API."""
