"""Branch phases and input-dependent branches (2D-profiling)."""
