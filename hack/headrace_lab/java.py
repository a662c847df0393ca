"""A Java runtime, and libraries from Maven Central.

The machine's own Java and Maven come first, because they know its certificates and mirrors.
"""

import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from headrace_lab.conda import conda_environment
from headrace_lab.places import cached
from headrace_lab.programs import run

OLDEST_JAVA = 17
COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


@cache
def java() -> Path:
    found = shutil.which("java")
    if found and _major_version(found) >= OLDEST_JAVA:
        return Path(found).resolve()
    return (conda_environment("openjdk", "openjdk 21.*") / "bin" / "java").resolve()


def maven_libraries(name: str, *coordinates: str) -> Path:
    """Return a folder with the jars of each `group:artifact:version` and of all that they need to run."""
    return cached(name, coordinates, lambda folder: _download(coordinates, folder)) / "jars"


def _download(coordinates: tuple[str, ...], folder: Path) -> None:
    template = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
    dependencies = "".join(template.format(*coordinate.split(":")) for coordinate in coordinates)
    (folder / "pom.xml").write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>lab</groupId><artifactId>lab</artifactId>"
        f"<version>1</version><dependencies>{dependencies}</dependencies></project>"
    )
    maven = shutil.which("mvn") or conda_environment("maven", "maven") / "bin" / "mvn"
    arguments = ["--batch-mode", "--quiet", COPY_DEPENDENCIES, "-DincludeScope=runtime", "-DoutputDirectory=jars"]
    run(maven, *arguments, cwd=folder, env={"JAVA_HOME": str(java().parents[1])})


def _major_version(program: str) -> int:
    banner = subprocess.run([program, "-version"], capture_output=True, text=True).stderr
    match = re.search(r'version "(\d+)', banner)
    return int(match[1]) if match else 0
