"""The perf.data container. Its records go through the same decoder and timeline as live ones."""
