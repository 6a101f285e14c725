"""A slow leak, for which the page must come in time."""

import time

from guest.lab import Lab
from guest.machine import Machine
from guest.system import MIB
from guest.web import agent_status

MACHINE = Machine()

THRESHOLD_MIB = 500
TOOTH_MIB = 50
TOOTH_SECONDS = 70
LEAK_SECONDS = 900


def leak(lab: Lab) -> None:
    """A heap that is collected again and again, and whose floor rises for 15 minutes."""
    lab.start(f"evictionHard: {{memory.available: {THRESHOLD_MIB}Mi}}\n")
    lab.pod("bystander").hold(30)
    heap = lab.pod("heap", priority="system-node-critical")
    lab.settle()
    available = agent_status()["signals"]["memory.available"]["available"] // MIB
    room = available - THRESHOLD_MIB - TOOTH_MIB / 2
    lab.record("leak")
    began = time.time()
    while not lab.case.victims and (elapsed := time.time() - began) < LEAK_SECONDS * 1.25:
        tooth = TOOTH_MIB * (elapsed % TOOTH_SECONDS) / TOOTH_SECONDS
        heap.hold(round(room * elapsed / LEAK_SECONDS + tooth))
        time.sleep(5)
    # The pressure is held, so that it outlasts the victim and a pass of ours.
    heap.leave_memory(THRESHOLD_MIB - 100)
    lab.wait_passes(3)
    heap.hold(0)
    lab.wait_relief("MemoryPressure")


CASES = [leak]
