"""Disassembly and control-flow graphs."""
