"""The chart's pod and the service of each package, beside the bare binary.

It needs a release to be built first, so `run-shipped` runs it and `run` does not.
"""

import errno
import http.client
import json
import os
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from ssl import CERT_NONE
from typing import Any

from guest import daemons
from guest.daemons import spawn
from guest.lab import ROOT_DIR, Lab
from guest.machine import BOOT_MARK, Disk, Machine
from guest.system import sh, wait_for, write
from guest.web import AGENT, API_SERVER, CERT, api, request, tls, token

DATA, VOLUME, VOLUME_DEVICE = "/mnt/data", "/mnt/volume", "/dev/vde"
RECORDINGS = {"pod": "/var/lib/evictcast-pod", "service": "/var/lib/evictcast"}
PORTS = {"host": AGENT, "pod": 10148, "service": 10149}
LEAK_MIB_PER_SECOND = 1.5
INPUTS = ("image.tar", "package.deb", "package.tar.gz", "chart.yaml")
GIVEN = Path("/lab/in/files")
MACHINE = Machine(
    disks=(Disk(DATA, 500), Disk("/mnt/kubelet", 300), Disk(VOLUME, 20)),
    runtime_root=f"{DATA}/containerd",
    root_dir_from="/mnt/kubelet/root",
    files=tuple(f"target/lab-inputs/{name}" for name in INPUTS),
)

CONFIG = """
evictionHard:
  memory.available: 423Mi
  nodefs.available: 7%
  imagefs.available: 11%
  pid.available: 3%
nodeStatusReportFrequency: 20s
"""
# As under kubeadm, the kubelet signs its own certificate and asks the API server whom to let in.
FLAGS = """--tls-cert-file= --tls-private-key-file= --authentication-token-webhook
    --authorization-mode=Webhook""".split()
DROP_IN = """
[Unit]
DefaultDependencies=no
[Service]
EnvironmentFile=/etc/default/lab
StandardOutput=append:/lab/logs/service.log
"""
TASKS = Path("/run/containerd/io.containerd.runtime.v2.task/k8s.io")
RBAC = "/apis/rbac.authorization.k8s.io/v1"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
PATHS = {
    "ServiceAccount": "/api/v1/namespaces/default/serviceaccounts",
    "ClusterRole": f"{RBAC}/clusterroles",
    "ClusterRoleBinding": f"{RBAC}/clusterrolebindings",
    "ValidatingAdmissionPolicy": f"{ADMISSION}/validatingadmissionpolicies",
    "ValidatingAdmissionPolicyBinding": f"{ADMISSION}/validatingadmissionpolicybindings",
    "DaemonSet": "/apis/apps/v1/namespaces/default/daemonsets",
}


def spawn_guarded(unit: str, command: list[str], log: Path | None = None) -> daemons.Process:
    """Gives this boot's API server RBAC, and its pods tokens."""
    if unit == "kube-apiserver":
        command = [
            w.replace("AlwaysAllow", "RBAC").replace("=ServiceAccount,", "=") for w in command
        ]
    return spawn(unit, command, log)


if BOOT_MARK in Path("/proc/cmdline").read_text().split():
    daemons.spawn = spawn_guarded


def prepare_cluster() -> None:
    # The lab's own requests to the kubelet have no login. The pod's always have its token.
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    anyone = [{"kind": "User", "name": "system:anonymous"}]
    binding = {"metadata": {"name": "lab"}, "roleRef": role, "subjects": anyone}
    api(PATHS["ClusterRoleBinding"], binding)
    tls().check_hostname, tls().verify_mode = False, CERT_NONE
    # What the controller manager would make.
    trust = {"metadata": {"name": "kube-root-ca.crt"}, "data": {"ca.crt": Path(CERT).read_text()}}
    api("/api/v1/namespaces/default/configmaps", trust)
    api("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})


def apply_chart() -> Any:
    """Returns the DaemonSet's pod."""
    stored = {}
    for text in (GIVEN / "chart.yaml").read_text().split("---\n")[1:]:
        (kind,) = re.findall(r"^kind: (\w+)", text, re.MULTILINE)
        connection = http.client.HTTPSConnection("127.0.0.1", API_SERVER, context=tls())
        headers = {"Content-Type": "application/yaml", "Authorization": f"Bearer {token()}"}
        connection.request("POST", PATHS[kind], text, headers)
        stored[kind] = json.load(connection.getresponse())
        assert stored[kind]["kind"] == kind, stored[kind]
    pod = stored["DaemonSet"]["spec"]["template"]
    pod["metadata"]["name"] = "evictcast"
    # The guest has no Services. The kubelet lets a pod's own variables win.
    address = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(API_SERVER)}
    pod["spec"]["containers"][0]["env"] += [
        {"name": name, "value": value} for name, value in address.items()
    ]
    return pod


def install_package() -> None:
    # The guest was unpacked and not installed, and it never reaches sysinit.target.
    write("/var/lib/dpkg/status", "")
    flags = f"--web.listen-address=:{PORTS['service']} --record=/var/lib/evictcast"
    write("/etc/default/lab", f"ARGS={flags}\n")
    write("/etc/systemd/system/evictcast.service.d/lab.conf", DROP_IN)
    sh("dpkg", "--force-bad-path", "--install", str(GIVEN / "package.deb"))


def container_status() -> Any:
    return api("/api/v1/namespaces/default/pods/evictcast")["status"]["containerStatuses"][0]


def compare_figures(lab: Lab) -> None:
    for _ in range(7):
        answers = {name: json.load(request(port, "/api/v1/status")) for name, port in PORTS.items()}
        for answer in answers.values():
            answer["findings"] = [finding["id"] for finding in answer["findings"]]
        lab.record("round", **answers)
        time.sleep(1)


def try_in_pod(lab: Lab, container: str) -> None:
    """Runs commands in the agent's container, as its user."""
    socket = f"unix://{daemons.CONTAINERD}"
    commands = {
        "pod-config": "/evictcast-pod read config",
        "unprivileged-config": "/evictcast config",
        "socket": f"/evictcast-pod read doctor --usage --runtime-endpoint={socket}",
        "write": "/evictcast-pod read simulate memory-leak --report=/host/run/report.html",
    }
    for label, command in commands.items():
        words = f"ctr -n k8s.io tasks exec --exec-id={label} {container} {command}".split()
        words += ["--host-root=/host", "--output=json"]
        done = subprocess.run(words, input="", capture_output=True, text=True, check=False)
        output = json.loads(done.stdout) if done.stdout else None
        lab.record("command", label=label, code=done.returncode, output=output, log=done.stderr)


def describe(lab: Lab, name: str, pid: int) -> None:
    status = dict(re.findall(r"(\w+):\t *(\S+)", Path(f"/proc/{pid}/status").read_text()))
    cgroup = Path("/sys/fs/cgroup", Path(f"/proc/{pid}/cgroup").read_text()[4:-1])

    def readers() -> dict[str, str]:
        scrape = request(PORTS[name], "/metrics").read().decode()
        return dict(re.findall(r'\nevictcast_reader_up\{reader="(\w+)"\} (\d)', scrape))

    # An emulated kubelet is often too slow for one request.
    with suppress(TimeoutError):
        wait_for("every reader", lambda: "0" not in readers().values(), 120, interval=5)
    lab.record(
        "process",
        name=name,
        status={key: status[key] for key in ("Uid", "CapEff", "NoNewPrivs", "Seccomp", "VmLck")},
        memory={key: int((cgroup / f"memory.{key}").read_text()) for key in ("peak", "max")},
        readers=readers(),
        recorded=sum(file.stat().st_size for file in Path(RECORDINGS[name]).iterdir()),
    )


def note_holders(lab: Lab, when: str, pids: dict[str, int]) -> None:
    tables = {name: Path(f"/proc/{pid}/mountinfo").read_text() for name, pid in pids.items()}
    try:
        os.close(os.open(VOLUME_DEVICE, os.O_EXCL))
        is_busy = False
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        is_busy = True
    holders = sorted(name for name, table in tables.items() if VOLUME_DEVICE in table)
    lab.record("volume", when=when, holders=holders, is_busy=is_busy)


def release_volume(lab: Lab, pids: dict[str, int]) -> None:
    """A process with private mounts, which are a pod's default, shows what those would do."""
    command = "unshare --mount --propagation=private cat".split()
    with subprocess.Popen(command, stdin=subprocess.PIPE) as private:
        wait_for("unshare", lambda: Path(f"/proc/{private.pid}/comm").read_text() == "cat\n")
        note_holders(lab, "mounted", pids | {"private": private.pid})
        sh("umount", VOLUME)
        note_holders(lab, "unmounted", pids | {"private": private.pid})
    time.sleep(1)
    note_holders(lab, "alone", pids)
    sh("mount", VOLUME_DEVICE, VOLUME)
    note_holders(lab, "remounted", pids)


def note_conditions(lab: Lab) -> dict[str, str]:
    stored = {entry["type"]: entry for entry in api("/api/v1/nodes/lab")["status"]["conditions"]}
    lab.record("node", conditions=stored)
    return {name: entry["status"] for name, entry in stored.items()}


def leak_until_evicted(lab: Lab) -> None:
    leak = lab.pod("leak")
    began = time.time()
    while note_conditions(lab)["MemoryPressure"] != "True" and time.time() < began + 900:
        with suppress(OSError):
            leak.send(f"anon {round((time.time() - began) * LEAK_MIB_PER_SECOND)}")
        time.sleep(4)
    wait_for(
        "the page to clear", lambda: note_conditions(lab)["EvictionImminent"] == "False", 1500, 10
    )
    events = api("/api/v1/events?fieldSelector=source=evictcast")["items"]
    lab.record(
        "told",
        events=[
            [event["involvedObject"]["name"], event["reason"], event["message"]] for event in events
        ],
    )


def purge_package(lab: Lab, pid: int) -> None:
    link = Path("/etc/systemd/system/multi-user.target.wants/evictcast.service")
    was_enabled = link.is_symlink()
    sh("dpkg", "--force-bad-path", "--purge", "evictcast")
    is_left = link.is_symlink() or Path(f"/proc/{pid}").exists()
    lab.record("purged", was_enabled=was_enabled, is_left=is_left)


def install_tarball(lab: Lab) -> None:
    """These are the two commands of docs/install.md."""
    sh("tar", "-xzf", str(GIVEN / "package.tar.gz"), "-C", "/usr/local", "--strip-components=1")
    sh("systemctl", "enable", "--now", "evictcast")
    wait_for("the tarball's agent", lambda: request(PORTS["service"], "/readyz"), 300, 2)
    pid = sh("systemctl", "show", "--property=MainPID", "--value", "evictcast").strip()
    status = json.load(request(PORTS["service"], "/api/v1/status"))
    program = os.readlink(f"/proc/{pid}/exe")
    lab.record("tarball", program=program, kubelet=status["kubelet"]["state"])


def shipped(lab: Lab) -> None:
    prepare_cluster()
    lab.import_image(str(GIVEN / "image.tar"))
    lab.start(CONFIG, FLAGS)
    for path in (daemons.CONFIG_PATH, "/etc/containerd/config.toml"):
        os.chmod(path, 0o600)
    for path in ("/etc/kubernetes", "/etc/containerd", DATA, ROOT_DIR):
        os.chmod(path, 0o700)

    lab.create(apply_chart())
    install_package()
    wait_for("the agents", lambda: [request(port, "/readyz") for port in PORTS.values()], 300, 2)
    lab.wait_running()
    lab.settle(2)
    compare_figures(lab)

    container = container_status()["containerID"].removeprefix("containerd://")
    pids = {
        "pod": int((TASKS / container / "init.pid").read_text()),
        "service": int(sh("systemctl", "show", "--property=MainPID", "--value", "evictcast")),
    }
    release_volume(lab, pids)
    for name, pid in pids.items():
        describe(lab, name, pid)
    lab.evictcast("host-config", "config")
    try_in_pod(lab, container)
    status = container_status()
    leak_until_evicted(lab)
    lab.record("container", is_ready=status["ready"], restarts=status["restartCount"])
    purge_package(lab, pids["service"])
    install_tarball(lab)


CASES = [shipped]
