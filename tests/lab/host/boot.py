"""Boots one guest, with no network device, and waits for it to power off."""

import json
import os
import secrets
import shutil
import subprocess
from pathlib import Path

from guest.machine import BOOT_MARK, Machine

LAB = Path(__file__).resolve().parent.parent
REPOSITORY = LAB.parent.parent
SECONDS_PER_CASE = 900


def make_credentials(folder: Path) -> None:
    """A key, a certificate and a token that serve for this boot alone."""
    request = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2
        -subj /CN=lab -addext subjectAltName=IP:127.0.0.1 -keyout lab.key -out lab.crt"""
    subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{secrets.token_hex(16)},lab,1,system:masters\n")


def qemu_command(work: Path, run: Path, machine: Machine, network: str = "-nic none") -> list[str]:
    # Docker starts no container on a kernel with AppArmor but no apparmor_parser.
    kernel = f"{BOOT_MARK} console=ttyS0 quiet panic=-1 mitigations=off apparmor=0"
    # Emulation pays dearly for each timer, each page cleared and each new address of old code.
    kernel += " tsc=reliable no_timer_check highres=off init_on_alloc=0 norandmaps audit=0"
    # As on smaller kernels, pids is then the last controller listed, which the drill must handle.
    kernel += " cgroup_disable=rdma,misc"
    if machine.cgroup == 1:
        kernel += " systemd.unified_cgroup_hierarchy=0"
    drives = [f"{work}/root.img,snapshot=on", f"{work}/k8s-{machine.kubelet}.img,readonly=on"]
    drives += [f"{run}/disk{n}.img,cache=unsafe" for n in range(len(machine.disks))]
    command = f"qemu-system-x86_64 -accel tcg,tb-size=512 -cpu qemu64 -smp 1 {network}".split()
    command += "-nodefaults -display none -no-reboot -device virtio-rng-pci".split()
    command += ["-m", str(machine.memory_mib), "-append", kernel]
    command += ["-kernel", f"{work}/vmlinuz", "-initrd", f"{work}/initramfs.cpio"]
    command += ["-serial", f"file:{run}/console.log", "-pidfile", f"{run}/qemu.pid"]
    command += ["-virtfs", f"local,path={run}/share,mount_tag=lab,security_model=none"]
    for drive in drives:
        command += ["-drive", f"file={drive},format=raw,if=virtio"]
    return command


def boot(work: Path, name: str, machine: Machine, cases: list[str], binary: Path) -> Path:
    """Returns the folder in which each case has left its raw recording."""
    run = work / "runs" / name
    shutil.rmtree(run, ignore_errors=True)
    given = run / "share/in"
    for package in ("guest", "cases"):
        shutil.copytree(LAB / package, given / package)
    for folder in ("in/files", "out", "logs"):
        (run / "share" / folder).mkdir()
    for file in machine.files:
        shutil.copy(REPOSITORY / file, given / "files")
    shutil.copy(binary, given / "evictcast")
    shutil.copy(REPOSITORY / "deploy/image/allocator.env", given)
    (given / "order.json").write_text(json.dumps({"boot": name, "cases": cases}))
    make_credentials(given)
    for n, disk in enumerate(machine.disks):
        with (run / f"disk{n}.img").open("wb") as image:
            image.truncate(disk.mib << 20)
        if disk.kind == "ext4":
            subprocess.run(["/sbin/mkfs.ext4", "-q", "-b4096", "-N8000", image.name], check=True)

    print(f"{name}: booting; follow it in {run}/console.log", flush=True)
    try:
        subprocess.run(
            qemu_command(work, run, machine),
            check=True,
            timeout=SECONDS_PER_CASE * (len(cases) + 1),
            stdin=subprocess.DEVNULL,
            env=os.environ | {"TMPDIR": str(run)},
        )
    finally:
        for used in run.glob("disk*.img"):
            used.unlink()
    return run / "share/out"
