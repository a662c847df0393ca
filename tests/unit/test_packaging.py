"""What is declared, built and run in CI keeps up with the code."""

import ast
import re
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
    needs = dict(re.findall(r"^(test|quick): ([a-z0-9 ]+) ##", (CHECKOUT / "Makefile").read_text(), re.MULTILINE))
    workflow = yaml.safe_load((CHECKOUT / ".github/workflows/test.yml").read_text())
    targets = " ".join(job["targets"] for job in workflow["jobs"]["test"]["strategy"]["matrix"]["include"])
    assert set(needs["test"].split()) <= set(targets.replace("quick", needs["quick"]).split())
