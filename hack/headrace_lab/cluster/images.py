"""Container images with no registry and no daemon: buildah, on a base bootstrapped from the machine's distribution."""

import platform
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

from headrace_lab.debian import LIBRARIES, debian_tree
from headrace_lab.interpreter import shipped_python, shipped_version
from headrace_lab.places import CHECKOUT, cached, locked
from headrace_lab.programs import Argument, run

BASE_IMAGE = "localhost/headrace-base:lab"
BASE_PACKAGES = "ca-certificates,netbase,tzdata"


class ImageBuilder:
    """Creating one downloads all that a build needs, so that building itself takes no network."""

    def __init__(self) -> None:
        self._tools = debian_tree("buildah", "buildah", "runc", "mmdebstrap")
        suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
        python = shipped_python()
        recipe = suite, BASE_PACKAGES, python
        self._store = cached("images", recipe, lambda store: self._bootstrap(store, suite, python))
        self._wheels = self._download_wheels()

    def export_sandbox(self, name: str, archive: Path) -> None:
        """The image that holds a pod's namespaces open. It only has to sleep, and shares the product's base layer."""
        context = archive.parent / "sandbox"
        context.mkdir()
        (context / "Dockerfile").write_text(f'FROM {BASE_IMAGE}\nUSER 65535\nENTRYPOINT ["sleep", "infinity"]\n')
        self._export(name, archive, context)

    def export_product(self, name: str, archive: Path) -> None:
        variables = {"BASE": BASE_IMAGE, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/wheels"}
        options = [f"--build-arg={variable}={value}" for variable, value in variables.items()]
        self._export(name, archive, f"--volume={self._wheels}:/wheels:ro", *options, CHECKOUT)

    def _export(self, name: str, archive: Path, *arguments: Argument) -> None:
        # The name is shared by all labs, so it must not move between the build and the push.
        with locked("image-store"):
            self._build(self._store, name, *arguments)
            self._buildah(self._store, "push", "--quiet", name, f"docker-archive:{archive}:{name}")

    def _bootstrap(self, store: Path, suite: str, python: Path) -> None:
        context = store / "base"
        context.mkdir()
        options = ["--quiet", "--variant=essential", f"--include={BASE_PACKAGES}"]
        options += [f"--dpkgopt=path-exclude=/usr/share/{part}/*" for part in ("doc", "info", "locale", "man")]
        environment = {"TMPDIR": str(store), "PATH": f"{self._tools}/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
        run("unshare", "--mount", "mmdebstrap", *options, suite, context / "root.tar", env=environment)
        # The distribution's Python is not the version that ships. This one keeps its path, which its files embed.
        run("tar", "--create", f"--file={context}/python.tar", "--directory=/", python.relative_to("/"))
        steps = ["FROM scratch", "ADD root.tar /", "ADD python.tar /", f"ENV PATH={python}/bin:/usr/bin:/bin"]
        (context / "Dockerfile").write_text("\n".join(steps))
        self._build(store, BASE_IMAGE, context)
        shutil.rmtree(context)

    def _download_wheels(self) -> Path:
        project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
        requirements = [*project["project"]["dependencies"], *project["project"]["optional-dependencies"]["msk"]]
        requirements += project["build-system"]["requires"]
        version = shipped_version()
        download = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", f"--python-version={version}"]
        return cached("wheels", (version, requirements), lambda into: run(*download, "-d", into, *requirements))

    def _build(self, store: Path, name: str, *arguments: Argument) -> None:
        self._buildah(store, "bud", "--isolation=chroot", "--pull-never", "--layers", f"--tag={name}", *arguments)

    def _buildah(self, store: Path, *arguments: Argument) -> None:
        # buildah clears LD_LIBRARY_PATH when it re-executes itself, so its libraries and settings are laid over the
        # machine's in a private mount namespace. That also keeps its lock files off the machine.
        scratch = [f"mount -n -t tmpfs tmpfs {path}" for path in ("/run", "/var/lib")]
        overlays = [
            shlex.join(["mount", "-n", "-t", "overlay", f"-olowerdir={self._tools / path}:/{path}", "lab", f"/{path}"])
            for path in (Path("etc"), LIBRARIES)
        ]
        script = "; ".join([*scratch, *overlays, 'exec "$@"'])
        storage = [f"--root={store}/layers", "--runroot=/run/buildah", "--storage-driver=overlay"]
        run("unshare", "--mount", "sh", "-ec", script, "sh", self._tools / "usr/bin/buildah", *storage, *arguments)
