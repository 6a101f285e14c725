"""cgroup v1 with the cgroupfs driver: memory, PIDs, and a drill of each."""

from cases import drill
from cases.memory import soft_then_hard
from guest.lab import Lab
from guest.machine import Machine
from guest.system import tasks, write

# The systemd driver would put each container under systemd's default task limit.
MACHINE = Machine(cgroup=1, driver="cgroupfs")


def memory_v1(lab: Lab) -> None:
    soft_then_hard(lab)


def pids(lab: Lab) -> None:
    """Threads use up PIDs but do not count in the ranking, so the culprit goes last."""
    write("/proc/sys/kernel/pid_max", "2000")
    lab.start("evictionHard: {pid.available: 30%}\n")
    lab.pod("low-priority", priority=-5)
    processes, threads = lab.pod("processes"), lab.pod("threads")
    processes.fork(40)
    lab.settle()
    threads.start_threads(1600 - tasks())
    lab.wait_victims(3)
    lab.wait_relief("PIDPressure")
    lab.clear()


def drill_v1(lab: Lab) -> None:
    drill.start(lab)
    drill.stop_short(lab, ["memory.available", "pid.available"])


CASES = [memory_v1, pids, drill_v1]
