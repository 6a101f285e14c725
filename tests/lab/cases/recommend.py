"""A node that the OOM killer hits under the defaults, and the same under what `recommend` gives."""

import json
import shutil
import time
from typing import Any

from guest import daemons
from guest.lab import Lab
from guest.machine import Machine
from guest.system import counters

MACHINE = Machine()
RECORDING = "/run/recording"
MIB_PER_SECOND = 8


def kills() -> int:
    return counters("/proc/vmstat")["oom_kill"]


def under_defaults(lab: Lab) -> None:
    lab.start(agent=[*daemons.ASK_KUBELET, f"--record={RECORDING}"])
    leak = lab.pod("leak")
    lab.settle()
    leak.send(f"leak {MIB_PER_SECOND}")
    lab.wait_death("leak", 600)
    lab.record("kills", count=kills())
    lab.wait_passes(2)
    shutil.copytree(RECORDING, lab.case.folder / "recording")
    lab.evictcast("recommend", "recommend", RECORDING)
    lab.clear()


def wanted(result: Any) -> dict[str, Any]:
    """The proposal, with what it holds back for turning a kill into an eviction."""
    settings: dict[str, Any] = dict(result["settings"])
    for change in result["held_back"]:
        key, _, entry = change["setting"].partition(".")
        if entry:
            settings[key] = {**settings.get(key, {}), entry: change["wanted"]}
    return settings


def under_recommended(lab: Lab) -> None:
    settings, before = wanted(lab.outputs["recommend"]), kills()
    lab.start("".join(f"{key}: {json.dumps(value)}\n" for key, value in settings.items()))
    leak = lab.pod("leak")
    lab.settle()
    leak.send(f"leak {MIB_PER_SECOND}")
    began = time.time()
    while kills() == before and not lab.case.victims and (spent := time.time() - began) < 600:
        leak.use("memory", round(spent * MIB_PER_SECOND) << 20)
        time.sleep(2)
    lab.wait_relief("MemoryPressure")
    lab.record("kills", count=kills() - before)


CASES = [under_defaults, under_recommended]
