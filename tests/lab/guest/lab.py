"""What a case can do: start a kubelet, add pods, run evictcast, and wait for what follows."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import Any

from guest import daemons, workload
from guest.cluster import Cluster
from guest.machine import Machine
from guest.recorder import Recorder
from guest.system import sh, wait_for, write
from guest.web import AGENT, API_SERVER, KUBELET, agent_deaths, agent_status, api, request
from guest.workload import Workload

ROOT_DIR = "/var/lib/kubelet"
SNAPSHOT = """
    /proc/meminfo /proc/loadavg /proc/swaps /proc/sys/kernel/pid_max /proc/sys/kernel/threads-max
    /sys/fs/cgroup/cgroup.controllers {memory}/memory.stat {memory}/memory.usage_in_bytes
    {memory}/kubepods*/memory.stat {memory}/kubepods*/memory.current {memory}/kubepods*/memory.max
    {memory}/kubepods*/memory.usage_in_bytes {memory}/kubepods*/memory.limit_in_bytes
    /proc/1/mountinfo /proc/1/comm /proc/1/cmdline /etc/containerd/config.toml
    /etc/docker/daemon.json /etc/kubernetes/kubelet-config.yaml
    /proc/{kubelet}/c[mo][dm]* /proc/{kubelet}/cgroup /proc/{runtime}/c[mo][dm]*
"""


class Lab:
    """A node with a control plane and a runtime. Each case starts its own kubelet and agent."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.recorder: Recorder | None = None
        self.kubelet: daemons.Process | None = None
        self.agent: daemons.Process | None = None
        self.manifests: dict[tuple[str, str], Any] = {}
        self.workloads: dict[str, Workload] = {}
        self.classes: set[int] = set()
        self.outputs: dict[str, Any] = {}
        self.starts = 0
        sh("ip", "link", "set", "lo", "up")
        sh("ip", "address", "add", f"{daemons.NODE_IP}/32", "dev", "lo")
        self.mount_disks()
        shutil.copy("/lab/in/evictcast", "/usr/bin/")
        self.runtime = daemons.start_runtime(machine)
        self.import_image("/opt/images/load.tar")
        self.cluster = Cluster(self.record)
        if machine.api_server:
            # It goes last and alone, since it gives up if its start takes too long.
            daemons.start_control_plane()
            wait_for("the API server", lambda: request(API_SERVER, "/readyz"), 900, interval=2)
            self.cluster.follow()
        self.versions = {
            "kernel": os.uname().release,
            "runtime": sh(machine.runtime, "--version").strip(),
            "evictcast": sh("evictcast", "--version").strip(),
        }

    def mount_disks(self) -> None:
        for letter, disk in zip("cdefgh", self.machine.disks, strict=False):
            device = f"/dev/vd{letter}"
            if disk.kind == "swap":
                sh("mkswap", device)
                continue
            if disk.kind == "xfs":
                # Few inodes, so that using them up takes seconds. The host makes the ext4 disks.
                sh("mkfs.xfs", "-q", "-i", "maxpct=1", device)
            os.makedirs(disk.mount, exist_ok=True)
            sh("mount", device, disk.mount)
        if source := self.machine.root_dir_from:
            sh("mkdir", "-p", source, ROOT_DIR)
            sh("mount", "--bind", source, ROOT_DIR)

    def import_image(self, archive: str) -> None:
        """Takes an OCI image archive, or the output of `docker save`."""
        if self.machine.runtime == "docker":
            sh("docker", "load", "-i", archive)
        else:
            sh("ctr", "-n", "k8s.io", "images", "import", archive)

    @property
    def case(self) -> Recorder:
        assert self.recorder, "no case has begun"
        return self.recorder

    def record(self, kind: str, /, **fields: Any) -> None:
        if self.recorder:
            self.recorder.event(kind, **fields)

    def begin(self, name: str) -> None:
        self.recorder = Recorder(Path("/lab/out", name))

    def end(self, error: str | None) -> None:
        self.record("end", error=error)
        self.case.close()
        for process in (self.agent, self.kubelet):
            if process:
                process.kill()
                process.wait()

    def start(
        self,
        config: str = "",
        flags: Sequence[str] = (),
        agent: Sequence[str] = daemons.ASK_KUBELET,
    ) -> None:
        """Starts a kubelet, with this YAML added to its configuration, and the agent beside it.

        Pods that the last case left are still there.
        """
        text = f"{daemons.BASE_CONFIG}cgroupDriver: {self.machine.driver}\n"
        if "volumeStatsAggPeriod" not in config:
            text += "volumeStatsAggPeriod: 10s\n"
        text += config.lstrip()
        write(daemons.CONFIG_PATH, text)
        about = {"machine": dataclasses.asdict(self.machine), "config": text, "flags": list(flags)}
        write(self.case.folder / "run.json", json.dumps(about | self.versions, indent=1) + "\n")
        self.record("start")
        for key, pod in self.manifests.items():
            if self.cluster.phases.get(key) == "Running":
                self.record("pod", manifest=pod)
                if running := self.workloads.get(key[1]):
                    for resource, amount in running.uses.items():
                        running.use(resource, amount)

        self.starts += 1
        command = daemons.kubelet_command(self.machine) + list(flags)
        self.kubelet = daemons.spawn(f"kubelet-{self.starts}", command)
        self.case.follow_kubelet(self.kubelet)
        name = Path(f"/proc/{self.kubelet.pid}/comm")
        wait_for("the kubelet", lambda: name.read_text() == "kubelet\n")
        self.agent = daemons.start_agent(
            f"agent-{self.starts}", agent, self.case.folder / "agent.log"
        )
        wait_for("the agent", agent_status)
        self.case.poll_agent()
        wait_for("the first pass", lambda: self.case.passes, 600)
        write(self.case.folder / "configz.json", request(KUBELET, "/configz").read().decode())
        if self.machine.api_server:
            wait_for("a Ready node", lambda: self.cluster.conditions.get("Ready") == "True")

    def create(self, pod: Any) -> Any:
        """Creates any pod on this node, and returns it as the API server stored it.

        There is no scheduler and no pod network, so it is given the node's name and network.
        """
        pod["spec"] |= {"nodeName": "lab", "hostNetwork": True, "dnsPolicy": "Default"}
        pod["spec"].setdefault("enableServiceLinks", False)
        namespace = pod["metadata"].get("namespace", "default")
        stored = api(f"/api/v1/namespaces/{namespace}/pods", pod)
        stored["metadata"].pop("managedFields", None)
        self.manifests[namespace, pod["metadata"]["name"]] = stored
        self.record("pod", manifest=stored)
        return stored

    def pod(
        self,
        name: str,
        *,
        requests: dict[str, str] | None = None,
        limits: dict[str, str] | None = None,
        priority: int | str = 0,
        empty_dir: dict[str, str] | None = None,
        host_path: str | None = None,
        restart_policy: str = "Never",
        owner: tuple[str, str] | None = None,
    ) -> Workload:
        """Starts a pod that takes orders. `priority` is a number, or the name of a class."""
        if isinstance(priority, int) and priority:
            value, priority = priority, f"priority{priority:_>6}".replace("_", "0")
            if value not in self.classes:
                self.classes.add(value)
                body = {"metadata": {"name": priority}, "value": value}
                api("/apis/scheduling.k8s.io/v1/priorityclasses", body)
        created = self.workloads[name] = Workload(name, self.record)
        resources = {"requests": requests, "limits": limits}
        spec = {"priorityClassName": priority or None, "restartPolicy": restart_policy}
        pod = workload.manifest(name, resources, empty_dir or {}, spec)
        if owner:
            reference = {"apiVersion": "v1", "kind": owner[0], "name": owner[1], "uid": owner[1]}
            pod["metadata"]["ownerReferences"] = [reference | {"controller": True}]
        if host_path:
            pod["spec"]["volumes"].append({"name": "host", "hostPath": {"path": host_path}})
            mounts = pod["spec"]["containers"][0]["volumeMounts"]
            mounts.append({"name": "host", "mountPath": "/host"})
        created.uid = self.create(pod)["metadata"]["uid"]
        # Under emulation, pods that start together take longer than pods that start in turn.
        self.wait_running()
        assert self.cluster.phases["default", name] == "Running", f"{name} did not start"
        return created

    def wait_running(self) -> None:
        """Waits until no pod is Pending."""
        phases = self.cluster.phases
        wait_for(
            "the pods to start",
            lambda: all(phases.get(key, "Pending") != "Pending" for key in self.manifests),
            600,
        )

    def delete(self, name: str) -> None:
        api(f"/api/v1/namespaces/default/pods/{name}", method="DELETE")

    def clear(self) -> None:
        """Deletes every pod, so that the next case starts with none."""
        self.record("clear")
        for namespace, name in self.manifests:
            with suppress(OSError):
                api(f"/api/v1/namespaces/{namespace}/pods/{name}", method="DELETE")
        self.manifests.clear()
        wait_for("the pods to go", lambda: not self.cluster.phases, 200)

    def evictcast(self, label: str, *arguments: str) -> Any:
        """Runs a command with JSON output, and records the result under a label."""
        command = ["evictcast", *arguments, "--output=json"]
        # An emulated kubelet can take longer over one answer than evictcast waits.
        for _ in range(4):
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if "no whole answer within" not in done.stderr:
                break
        output = self.outputs[label] = json.loads(done.stdout) if done.stdout else None
        self.record("command", label=label, code=done.returncode, output=output, log=done.stderr)
        return output

    def keep_remains(self) -> None:
        """Saves what the deaths have left: the pods, the Events, and the agent's account."""
        objects = {kind: api(f"/api/v1/{kind}") for kind in ("pods", "events")}
        for kind, listed in objects.items():
            for item in listed["items"]:
                item["metadata"].pop("managedFields", None)
            write(self.case.folder / f"left-{kind}.json", json.dumps(listed))
        metrics = request(AGENT, "/metrics").read().decode().splitlines()
        counted = [line for line in metrics if re.match("evictcast_(oom_kills|pod_death)", line)]
        deaths = [death | {"scene": None} for death in agent_deaths()]
        self.record("deaths", deaths=deaths, series=counted)

    def wait_death(self, name: str, timeout: float = 150) -> None:
        """Waits until the agent has seen this pod's death."""
        wait_for(name, lambda: any(death["name"] == name for death in agent_deaths()), timeout, 2)

    def wait_passes(self, count: int) -> None:
        target = self.case.passes + count
        wait_for("the kubelet's passes", lambda: self.case.passes >= target, interval=0.2)

    def wait_victims(self, count: int) -> None:
        wait_for(f"victim {count}", lambda: len(self.case.victims) >= count, 180)

    def wait_condition(self, name: str, status: bool) -> None:
        conditions = self.cluster.conditions
        wait_for(f"{name}={status}", lambda: conditions.get(name) == str(status), 180)

    def wait_relief(self, name: str) -> None:
        """Waits for a condition to clear, and gives the agent time to follow."""
        # The Node's status can trail the first eviction.
        self.wait_condition(name, True)
        self.wait_condition(name, False)
        with suppress(TimeoutError):
            wait_for(name, lambda: agent_status()["conditions"][name]["status"] == "False", 35, 1)

    def settle(self, passes: int = 3) -> None:
        """Lets the kubelet's pod figures catch up, then saves the files that our readers read."""
        self.wait_passes(passes)
        assert self.kubelet
        memory = "/sys/fs/cgroup" + ("/memory" if self.machine.cgroup == 1 else "")
        patterns = SNAPSHOT.format(
            memory=memory, kubelet=self.kubelet.pid, runtime=self.runtime.pid
        )
        taken = time.time()
        files = {
            path: Path(path).read_text() for pattern in patterns.split() for path in glob(pattern)
        }
        write(self.case.folder / "snapshot.json", json.dumps({"t": taken, "files": files}))
        time.sleep(3)
