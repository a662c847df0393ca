"""What tests can do with every kind of server. Each method returns once the server really is ready, or down."""

import shutil
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from headrace_lab.places import scratch
from headrace_lab.ports import lab_host, reserve_port


class Server(ABC):
    def __init__(self, name: str) -> None:
        self.directory: Path = scratch(name)
        self.host = lab_host()
        self.port = reserve_port(self.directory)

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @abstractmethod
    def start(self) -> None:
        """Start on the same address and data as before; harmless when already running."""

    @abstractmethod
    def stop(self) -> None:
        """Shut down cleanly; harmless when already down."""

    @abstractmethod
    def kill(self) -> None:
        """SIGKILL every process of the server."""

    def restart(self) -> None:
        self.stop()
        self.start()

    def discard(self) -> None:
        """End the server the quickest way and delete its data."""
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.discard()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()
