"""PID pressure."""

from guest.lab import Lab
from guest.system import tasks, write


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
