"""From the kernel, or from a recording, to a `Profile`. Not public API."""
