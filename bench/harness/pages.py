"""Some hosts take a virtual machine's free pages back within seconds. To touch one again then costs many times as much,
and a job's time depends on what ran just before it."""

import subprocess
import sys

# Set by --touch.
gib = 0

TOUCH = """
import mmap, sys
memory = mmap.mmap(-1, int(sys.argv[1]) << 30, mmap.MAP_PRIVATE)
memory.madvise(mmap.MADV_HUGEPAGE)
memory[::mmap.PAGESIZE] = bytes(len(memory) // mmap.PAGESIZE)
"""


def touch() -> None:
    """In a process of its own, as Linux counts a parent's peak memory into that of each program that it starts."""
    if gib:
        subprocess.run([sys.executable, "-c", TOUCH, str(gib)], check=True)
