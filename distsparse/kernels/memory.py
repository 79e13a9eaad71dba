"""How much memory this process may use."""

import psutil


def memory_limit() -> int:
    """In bytes."""
    return psutil.virtual_memory().total
