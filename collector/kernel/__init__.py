"""Descriptors, CPUs, cgroups and permissions: the one seam to the system call."""
