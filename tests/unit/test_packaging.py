"""What is declared, built and run in CI keeps up with the code."""

import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from headrace_lab.places import CHECKOUT

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
SHIPPED = [Requirement(text) for text in (*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["msk"])]


def imported_packages():
    for path in (*CHECKOUT.glob("runtime/**/*.py"), *CHECKOUT.glob("operator/**/*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                yield node.module.partition(".")[0]


def test_every_imported_library_is_declared():
    declared, providers = {canonicalize_name(it.name) for it in SHIPPED}, packages_distributions()
    libraries = set(imported_packages()) - sys.stdlib_module_names - {"headrace", "headrace_operator"}
    assert [it for it in libraries if not declared & set(map(canonicalize_name, providers[it]))] == []


def test_workflow_runs_all_that_make_test_does():
    plan = subprocess.check_output(["make", "--dry-run", "test"], cwd=CHECKOUT, text=True)
    workflow = yaml.safe_load((CHECKOUT / ".github/workflows/test.yml").read_text())
    targets = " ".join(job["targets"] for job in workflow["jobs"]["test"]["strategy"]["matrix"]["include"])
    covered = subprocess.check_output(["make", "--dry-run", *targets.split()], cwd=CHECKOUT, text=True)
    commands = {it for it in plan.splitlines() if it.startswith((".venv", "hack"))}
    assert commands and commands <= set(covered.splitlines())
