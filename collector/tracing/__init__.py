"""Exact branch traces, under Valgrind."""
