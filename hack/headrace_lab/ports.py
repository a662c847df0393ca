"""Addresses for servers. A port stays with its server while that is stopped, however many labs run."""

import os
import random
import socket
from pathlib import Path

from headrace_lab.errors import LabError
from headrace_lab.places import cache_root, locked

# Below the kernel's ephemeral range, so that no outgoing connection can take a stopped server's port.
PORTS = range(15000, 30000)


def lab_host() -> str:
    """The address to listen on and advertise: loopback, or the one by which a cluster's pods reach this machine."""
    return os.environ.get("LAB_HOST", "127.0.0.1")


def reserve_port(owner: Path) -> int:
    """Claim a free port for as long as the folder `owner` exists."""
    claims = cache_root() / "ports"
    with locked("ports"):
        claims.mkdir(exist_ok=True)
        for claim in claims.iterdir():
            if not claim.exists():
                claim.unlink()
        # Not the module's generator: tests seed that, and would then all pick alike.
        for port in random.SystemRandom().sample(PORTS, 200):
            if not (claims / str(port)).is_symlink() and _is_free(port):
                (claims / str(port)).symlink_to(owner)
                return port
    raise LabError(f"found no free port on {lab_host()}")


def is_listening(host: str, port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((host, port)) == 0


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((lab_host(), port))
        except OSError:
            return False
    return True
