"""The node's cgroups (version 1). They lie beneath the caller's own, whose limits therefore still hold."""

from pathlib import Path

from headrace_lab.janitor import undo_with

ROOT = Path("/sys/fs/cgroup")


def hierarchies() -> dict[str, str]:
    """This process's group in each version 1 hierarchy, by the hierarchy's controllers."""
    entries = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {controllers: group for _, controllers, group in entries if controllers}


def create_groups(name: str) -> list[Path]:
    """Create a group in every hierarchy, and return the files by which a process joins them."""
    groups = []
    for controllers, parent in hierarchies().items():
        group = ROOT / controllers.removeprefix("name=") / parent.lstrip("/") / name
        group.mkdir()
        undo_with("find", group, "-depth", "-type", "d", "-delete")
        if controllers == "cpuset":  # a new set is empty, and admits no process
            for limit in ("cpuset.cpus", "cpuset.mems"):
                (group / limit).write_text((group.parent / limit).read_text())
        groups.append(group / "cgroup.procs")
    return groups
