"""What the benchmarks measure alike."""

import resource
import sys


def peak_megabytes() -> float:
    """This process's."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
