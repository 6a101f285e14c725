"""Commands, files, waiting, and the few figures by which cases steer their load."""

import http.client
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

MIB = 1 << 20


def sh(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def write(path: str | Path, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def wait_for(
    what: str, check: Callable[[], object], timeout: float = 400, interval: float = 0.5
) -> None:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        try:
            if check():
                return
        except (OSError, http.client.HTTPException):
            pass
        time.sleep(interval)
    raise TimeoutError(f"waited {timeout} s for {what}")


def counters(path: str | Path) -> dict[str, int]:
    rows = (line.split() for line in Path(path).read_text().splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows}


def tasks() -> int:
    return int(Path("/proc/loadavg").read_text().split()[3].split("/")[1])


def mib_above(path: str, percent: float) -> int:
    """How much to allocate to leave this share of a filesystem available."""
    disk = os.statvfs(path)
    return int((disk.f_bavail - disk.f_blocks * percent / 100) * disk.f_frsize / MIB)


def inodes_above(path: str, percent: float) -> int:
    disk = os.statvfs(path)
    return int(disk.f_ffree - disk.f_files * percent / 100)
