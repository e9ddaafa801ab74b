"""How a command ended."""

import os


def shell_status(wait_status: int) -> int:
    """As a shell gives it: 128+N after signal N."""
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code
