"""How many cores this process may use. Python itself does not know of a container's limit."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def usable_cores(root: Path = Path("/")) -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min([cores, *(math.ceil(each) for each in _quotas(root) if each > 0)])


def _quotas(root: Path) -> Iterator[float]:
    """In cores, of its control group and of those above. Where there is none, none parses."""
    mount, groups = root / "sys/fs/cgroup", root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, name = line.split(":", 2)
        own = PurePosixPath(name.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):
                if not controllers:
                    quota, period = (mount / group / "cpu.max").read_text().split()
                    yield int(quota) / int(period)
                elif "cpu" in controllers.split(","):  # version 1
                    files = (mount / "cpu" / group / f"cpu.cfs_{x}_us" for x in ("quota", "period"))
                    quota, period = (each.read_text() for each in files)
                    yield int(quota) / int(period)
