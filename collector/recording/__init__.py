"""Targets, counting, sampling, and the timeline of processes and mappings."""
