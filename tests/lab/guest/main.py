"""The guest's entry point: runs the cases that the host asked for, each into its own folder."""

import json
import sys
import traceback
from importlib import import_module
from pathlib import Path

from guest import node
from guest.addresses import NodeAddress
from guest.lab import Lab
from guest.machine import BOOT_MARK


def main() -> None:
    if BOOT_MARK not in Path("/proc/cmdline").read_text().split():
        sys.exit("this runs only inside the lab's guest; use tests/lab/run")
    order = json.loads(Path("/lab/in/order.json").read_text())
    if "node" in order:
        node.run(NodeAddress(order["node"]))
    boot = import_module(f"cases.{order['boot']}")
    lab = Lab(boot.MACHINE)
    for case in boot.CASES:
        if case.__name__ in order["cases"]:
            lab.begin(case.__name__)
            try:
                case(lab)
            except Exception as error:
                traceback.print_exc()
                try:
                    lab.clear()
                except OSError:
                    traceback.print_exc()
                lab.end(repr(error))
            else:
                lab.end(None)


if __name__ == "__main__":
    main()
