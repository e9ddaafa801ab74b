"""Event names to `perf_event_attr` fields."""
