"""One report over the stores of many hosts."""
