"""The lab's network namespace: one bridge, a tap for each node, and no route out."""

import socket
import subprocess

from guest.addresses import API_SERVER, GATEWAY, NODES, NodeAddress


def is_isolated() -> bool:
    """Whether this is a network namespace with no way in or out. The lab starts only in one."""
    return [name for _, name in socket.if_nameindex()] == ["lo"] and not ip("address show up")


def ip(words: str) -> str:
    return subprocess.run(["ip", *words.split()], check=True, capture_output=True, text=True).stdout


def create() -> None:
    assert is_isolated(), "the lab needs a network namespace of its own"
    ip("link set lo up")
    ip(f"address add {API_SERVER}/32 dev lo")
    ip("link add lab type bridge")
    ip(f"address add {GATEWAY}/24 dev lab")
    ip("link set lab up")
    for node in NODES:
        ip(f"tuntap add {node.name} mode tap")
        ip(f"link set {node.name} master lab up")
        ip(f"route add {node.pods} via {node.ip}")


def qemu_flags(node: NodeAddress) -> str:
    return f"""-netdev tap,id=tap,ifname={node.name},script=no,downscript=no
        -device virtio-net-pci,netdev=tap,mac=52:54:00:00:00:0{node.number},romfile="""
