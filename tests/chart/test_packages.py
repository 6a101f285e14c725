"""What deploy/package makes of binaries that are built already. Nothing is installed."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

import yaml

from tools import BUILT, EVICTCAST, REPOSITORY, attempt, require, run, scratch

PACKAGE = REPOSITORY / "deploy/package"
LAUNCHER = Path(os.environ.get("EVICTCAST_POD", BUILT / "evictcast-pod"))
MANUAL = Path(os.environ.get("EVICTCAST_MANUAL", REPOSITORY / "target/dist/manual"))
NODE = REPOSITORY / "tests/fixtures/nodes/kubeadm-crlf-one-threshold"


def make(dist: Path, *steps: str) -> None:
    run(PACKAGE, *steps, env=os.environ | {"DIST": str(dist), "ARCH": "amd64"})


def put(binary: Path, place: Path) -> None:
    require(binary.exists(), f"{binary}; see .ci/ship")
    place.parent.mkdir(parents=True, exist_ok=True)
    run("strip", "-o", place, binary)


class Packages(unittest.TestCase):
    dist: Path
    root: Path

    @classmethod
    def setUpClass(cls) -> None:
        require(MANUAL.exists(), "deploy/package manual")
        cls.dist = scratch(cls)
        cls.root = cls.dist / "unpacked"
        put(EVICTCAST, cls.dist / "amd64/evictcast")
        shutil.copytree(MANUAL, cls.dist / "manual")
        make(cls.dist, "deb", "archive")
        (deb,) = cls.dist.glob("*.deb")
        run("dpkg-deb", "--raw-extract", deb, cls.root)

    def test_the_krew_manifest_names_the_plugin_that_was_packed(self) -> None:
        dist = scratch(type(self))
        put(EVICTCAST, dist / "amd64/evictcast")
        url = "https://example.org/evictcast/releases/download/v1"
        env = {"DIST": str(dist), "ARCH": "amd64", "RELEASE_URL": url}
        run(PACKAGE, "plugin", "krew", env=os.environ | env)
        (archive,) = dist.glob("*-plugin-linux-amd64.tar.gz")
        manifest = yaml.safe_load((dist / "evictcast-krew.yaml").read_text())
        (platform,) = manifest["spec"]["platforms"]
        self.assertEqual(platform["selector"]["matchLabels"], {"os": "linux", "arch": "amd64"})
        self.assertEqual(platform["uri"], f"{url}/{archive.name}")
        self.assertEqual(platform["sha256"], hashlib.sha256(archive.read_bytes()).hexdigest())
        run("tar", "-xf", archive, "-C", dist)
        self.assertIn("Usage: kubectl evictcast", run(dist / platform["bin"], "--help"))

    def test_the_binaries_simulate_outside_the_checkout(self) -> None:
        (archive,) = self.dist.glob("*.tar.gz")
        run("tar", "-xf", archive, "-C", self.dist)
        (unpacked,) = self.dist.glob("evictcast-*/bin/evictcast")
        for binary in (self.root / "usr/bin/evictcast", unpacked):
            events = json.loads(run(binary, "simulate", "memory-leak", "-ojson", cwd="/"))["events"]
            self.assertIn("evicted", [event["kind"] for event in events])
        run("md5sum", "--check", "DEBIAN/md5sums", cwd=self.root)

    def test_the_manual_has_the_files_that_it_names(self) -> None:
        manual = self.root / "usr/share/doc/evictcast"
        named = []
        for page in manual.rglob("*.md"):
            text = page.read_text()
            named += [page.parent / link for link in re.findall(r"\]\(([^):#]+)[)#]", text)]
            named += [manual / path for path in re.findall(r"tests/fixtures/\S+/recording", text)]
        self.assertGreater(len(named), 100)
        self.assertEqual([path for path in named if not path.exists()], [])

    def test_the_unit_is_sound_and_hardened(self) -> None:
        verify = ("systemd-analyze", "verify", "--recursive-errors=no", "--man=no")
        done = attempt(*verify, f"--root={self.root}", "evictcast.service")
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        unit = self.root / "usr/lib/systemd/system/evictcast.service"
        run("systemd-analyze", "security", "--offline=true", "--threshold=25", unit)

    def test_each_command_has_a_man_page_and_is_completed(self) -> None:
        listing = run(EVICTCAST, "--help").split("Options:\n")[0]
        commands = set(re.findall(r"^  (\w+)", listing, re.MULTILINE)) - {"help"}
        self.assertIn("agent", commands)
        for command in commands:
            page = self.root / f"usr/share/man/man1/evictcast-{command}.1.gz"
            self.assertIn(
                "--output", run("man", "--local-file", page, env=os.environ | {"LC_ALL": "C"})
            )
        complete = """source "$0"; COMP_WORDS=(evictcast agent --record-s) COMP_CWORD=2
            _evictcast evictcast --record-s agent; echo "${COMPREPLY[@]}" """
        script = self.root / "usr/share/bash-completion/completions/evictcast"
        self.assertEqual(run("bash", "-c", complete, script), "--record-size\n")


class Image(unittest.TestCase):
    """Its layer is entered with chroot. tests/lab/run-shipped gives it to a real runtime."""

    root: Path

    @classmethod
    def setUpClass(cls) -> None:
        require(os.geteuid() == 0, "root")
        require(shutil.which("buildah"), "buildah")
        dist = scratch(cls)
        put(EVICTCAST, dist / "amd64/rootfs/evictcast")
        put(LAUNCHER, dist / "amd64/rootfs/evictcast-pod")
        put(LAUNCHER.with_name("evictcast-agent"), dist / "amd64/rootfs/evictcast-agent")
        make(dist, "image")
        (dist / "image").mkdir()
        run("tar", "-xf", next(dist.glob("*.tar")), "-C", dist / "image")
        (manifest,) = json.loads((dist / "image/manifest.json").read_text())
        (layer,) = manifest["Layers"]
        config = json.loads((dist / "image" / manifest["Config"]).read_text())["config"]
        assert (config["User"], config["Entrypoint"]) == ("65534:65534", ["/evictcast"]), config
        cls.root = dist / "root"
        cls.root.mkdir()
        run("tar", "--xattrs", "--xattrs-include=*", "-xf", dist / "image" / layer, "-C", cls.root)

        # A debug build is not static.
        for library in re.findall(r"(/\S+) \(0x", attempt("ldd", EVICTCAST).stdout):
            run("cp", "--parents", library, cls.root)
        shutil.copytree(NODE / "root", cls.root / "host", symlinks=True)
        run("chmod", "-R", "go=", cls.root / "host/var", cls.root / "host/etc")

    def enter(self, capability: str, words: str) -> subprocess.CompletedProcess[str]:
        # chroot needs the first three, and loses them as it leaves root.
        bound = f"--bounding-set=-all,+sys_chroot,+setuid,+setgid,{capability}"
        return attempt(
            "setpriv", bound, "chroot", "--userspec=10147:10147", self.root, *words.split()
        )

    def test_only_through_the_launcher_does_it_read_roots_files(self) -> None:
        expected = json.loads((NODE / "expected.json").read_text())["hard"]
        for program, hard in (("/evictcast-pod read", expected), ("/evictcast", None)):
            done = self.enter("+dac_read_search", f"{program} config --host-root=/host -ojson")
            self.assertEqual(json.loads(done.stdout)["hard"], hard, done.stderr)

    def test_the_launcher_runs_the_smaller_agent_which_has_the_same_flags(self) -> None:
        small, whole = (
            self.enter("+dac_read_search", f"{program} agent --help --verbose").stdout
            for program in ("/evictcast-pod read", "/evictcast")
        )
        self.assertIn("Usage: evictcast-agent agent", small)
        flag = re.compile(r"^ {2,6}(?:-\w, )?(--\S+)", re.MULTILINE)
        self.assertIn("--record-size", flag.findall(whole))
        self.assertCountEqual(flag.findall(small), flag.findall(whole))

    def test_without_the_capability_the_launcher_stops_and_evictcast_still_runs(self) -> None:
        done = self.enter("-dac_read_search", "/evictcast-pod read --version")
        self.assertEqual((done.returncode, done.stdout), (3, ""))
        self.assertIn("CAP_DAC_READ_SEARCH", done.stderr)
        self.assertEqual(self.enter("-dac_read_search", "/evictcast --version").returncode, 0)

    def test_it_takes_the_recording_and_nothing_that_a_link_names(self) -> None:
        recording = self.root / "var/lib/evictcast"
        recording.mkdir(mode=0o700, parents=True)
        (recording / "segment").touch()
        (recording / "link").symlink_to("/evictcast")
        self.assertEqual(self.enter("-chown", "/evictcast-pod own").returncode, 3)
        self.assertEqual(self.enter("+chown", "/evictcast-pod own /host").returncode, 2)
        self.assertEqual(self.enter("+chown", "/evictcast-pod own").returncode, 0)
        paths = (recording, recording / "segment", self.root / "evictcast")
        self.assertEqual([path.stat().st_uid for path in paths], [10147, 10147, 0])
