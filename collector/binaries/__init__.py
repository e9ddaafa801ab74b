"""Names, code and source lines from ELF files, the kernel and JIT maps."""
