"""The Python that the image ships, for .venv and for the lab's own image. The Dockerfile alone names its version."""

import re
from pathlib import Path

from headrace_lab.conda import conda_environment
from headrace_lab.errors import LabError
from headrace_lab.places import CHECKOUT


def shipped_version() -> str:
    found = re.search(r"^ARG BASE=python:(\d+\.\d+)", (CHECKOUT / "Dockerfile").read_text(), re.MULTILINE)
    if not found:
        raise LabError("the Dockerfile names no Python; it needs a line such as ARG BASE=python:3.13-slim")
    return found[1]


def shipped_python() -> Path:
    """Return the prefix of an installation. The build is named, since there is a free-threaded one too."""
    version = shipped_version()
    return conda_environment("python", f"python {version}.* *_cp{version.replace('.', '')}")
