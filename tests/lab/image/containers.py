#!/usr/bin/env python3
"""Writes container images in `docker save` format, which ctr and docker both import.

usage: containers.py BUSYBOX LOAD OUT_DIR
"""

import hashlib
import io
import json
import sys
import tarfile
from pathlib import Path


def tar_of(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size, info.mode = len(content), 0o755
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def image(tag: str, files: dict[str, bytes]) -> bytes:
    layer = tar_of(files)
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": ["/load"]},
        "rootfs": {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
    return tar_of(
        {
            "layer.tar": layer,
            "config.json": json.dumps(config).encode(),
            "manifest.json": json.dumps(manifest).encode(),
        }
    )


def main() -> None:
    busybox, load, out = map(Path, sys.argv[1:])
    # One image is both sandbox and workload, so image GC cannot take the sandbox image away.
    files = {"busybox": busybox.read_bytes(), "load": load.read_bytes()}
    (out / "load.tar").write_bytes(image("localhost/load:1", files))
    # It stands in for the image that the manual's pods name. This busybox's shell has every applet.
    shell = {"bin/sh": busybox.read_bytes()}
    (out / "busybox.tar").write_bytes(image("docker.io/library/busybox:1.37", shell))
    (out / "unused.tar").write_bytes(image("localhost/unused:1", {"ballast": bytes(20 << 20)}))


if __name__ == "__main__":
    main()
