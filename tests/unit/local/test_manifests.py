"""Manifests as people save them, and every manifest that the project publishes."""

import base64
import json
import re
from pathlib import Path

import pytest
import yaml

from headrace.local.errors import InputError
from headrace.local.manifests.resources import load_manifests, review_manifests
from headrace_lab.places import CHECKOUT

ROOT = CHECKOUT
EXAMPLE = ROOT / "examples" / "01-smallest.yaml"
TEXT = EXAMPLE.read_text()
OBJECTS = list(yaml.safe_load_all(TEXT))
AS_LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
HANDLER = (ROOT / "examples" / "03-skip-failed-checks.yaml").read_text()

SAVED = {
    "crlf.yaml": TEXT.replace("\n", "\r\n").encode(),
    "bom.yaml": TEXT.encode("utf-8-sig"),
    "powershell.yaml": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "empty-documents.yml": f"---\n# nothing\n---\n{TEXT}\n---\n...\n".encode(),
    "other-kinds.yaml": f"{TEXT}---\napiVersion: v1\nkind: ConfigMap\ndata: {{day: 2020-13-45}}\n".encode(),
    "list.yaml": yaml.safe_dump(AS_LIST).encode(),
    "list.json": json.dumps(AS_LIST, indent="\t").encode("utf-8-sig"),
    "json-in.yaml": json.dumps(AS_LIST).encode(),
    "merged.yaml": TEXT.replace("{name: shop}", "{<<: {name: other}, name: shop}").encode(),
    "from-a-cluster.yaml": TEXT.replace("{name: shop}", "{name: shop, uid: u, generation: 7}\nstatus: {}").encode(),
}
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
UNREADABLE = {
    "twice.yaml": (TEXT.replace("---\n", ""), "line 6, column 1: not valid YAML: the key 'apiVersion' is given twice"),
    "twice.json": ('{"kind": "a", "kind": "b"}', "'kind' is given twice"),
    "comma.json": ('{"kind": "a",}', "line 1, column .*not valid JSON"),
    "large.yaml": ("#" * (9 << 20), "larger than 8 MiB"),
    "aliases.yaml": (ALIASES, "nested aliases"),
    "endless.yaml": ("&a {kind: List, items: [*a]}", "nested aliases"),
    "deep.yaml": ("[" * 2000, "nested too deeply"),
    "code.yaml": ("a: !!python/name:os.getcwd ''", "tag has no meaning"),
    "binary.yaml": ("\x00\x01", "not text"),
    "prose.yaml": ("just words", "where a Kubernetes object belongs"),
    "empty.yaml": ("", "no ReplicationGraph"),
}


def saved(folder: Path, text: str, name: str = "graph.yaml") -> list[Path]:
    (folder / name).write_text(text)
    return [folder / name]


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_result(tmp_path: Path, name: str) -> None:
    (tmp_path / name).write_bytes(SAVED[name])
    assert load_manifests([tmp_path / name]) == load_manifests([EXAMPLE])


def test_a_folder_stands_for_the_manifests_directly_in_it(tmp_path: Path) -> None:
    for number, body in enumerate(OBJECTS):
        saved(tmp_path, json.dumps(body), f"{number}.json")
    (tmp_path / ".headrace").mkdir()
    for stray in ("notes.txt", ".swap.yaml", ".headrace/state.json"):
        saved(tmp_path, "{ not a manifest", stray)
    saved(tmp_path, '{"state": "Healthy"}', "status.json")
    assert load_manifests([tmp_path, tmp_path / "0.json"]) == load_manifests([EXAMPLE])


@pytest.mark.parametrize("name", UNREADABLE)
def test_unreadable_input_is_refused_with_its_cause(tmp_path: Path, name: str) -> None:
    text, cause = UNREADABLE[name]
    with pytest.raises(InputError, match=cause):
        load_manifests(saved(tmp_path, text, name))


def test_a_syntax_error_does_not_quote_a_password(tmp_path: Path) -> None:
    with pytest.raises(InputError, match="line 1") as refusal:
        load_manifests(saved(tmp_path, "password: hunter2: x"))
    assert "hunter2" not in str(refusal.value)


def test_string_data_overrides_data(tmp_path: Path) -> None:
    wrapped = base64.encodebytes(b"k" * 90).decode()
    secret = OBJECTS[0] | {"data": {"key": wrapped, "uri": "b2xk"}, "stringData": {"uri": "new\n"}}
    found = review_manifests(saved(tmp_path, yaml.safe_dump(secret)), "prod")
    assert found.secrets == {("prod", "shop-db"): {"key": b"k" * 90, "uri": b"new\n"}}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (TEXT.replace("stringData", "data"), "Secret shop-db: data.uri: is not base64"),
        (TEXT.replace("{uri:", "{../uri:"), "may hold only letters"),
        (TEXT.replace("{uri:", "{pin: 1234, uri:"), "stringData.pin: must be text"),
        (TEXT.replace("tables:", "tabels:"), "spec.source.tabels: unknown field; did you mean tables?"),
        (TEXT.replace("kind: ReplicationGraph", "kind: ReplicationGraf"), "kind: must be"),
        (TEXT.replace("headrace.dev/v1alpha1", "v1"), "apiVersion: must be"),
        (TEXT.replace("{name: shop}", "{name: ../shop}"), "metadata.name"),
        (f"{TEXT}---\n{TEXT}", "already defined"),
        (f"{HANDLER}---\n{HANDLER.replace('skip-failed', 'other')}", "duplicate of ErrorHandler skip-failed-checks"),
    ],
)
def test_a_wrong_object_is_a_problem_with_its_path(tmp_path: Path, text: str, problem: str) -> None:
    assert problem in "\n".join(review_manifests(saved(tmp_path, text)).problems)


def test_a_handler_that_misses_its_graph_is_warned_of(tmp_path: Path) -> None:
    (warning,) = load_manifests(saved(tmp_path, f"{TEXT}---\n{HANDLER}")).warnings
    assert "no graph bank" in warning


def test_the_examples_are_valid_together() -> None:
    found = load_manifests([ROOT / "examples"])
    kinds = [body["kind"] for path in ROOT.glob("examples/*.yaml") for body in yaml.safe_load_all(path.read_text())]
    assert len(found.graphs) + len(found.handlers) == kinds.count("ReplicationGraph") + kinds.count("ErrorHandler")
    assert found.warnings == []


def test_every_manifest_in_the_manual_is_valid(tmp_path: Path) -> None:
    problems = [
        problem
        for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))
        for block in re.findall(r"```ya?ml\n(.*?)```", page.read_text(), re.DOTALL)
        if re.search(r"^\s*apiVersion: headrace\.dev/", block, re.MULTILINE)
        for problem in review_manifests(saved(tmp_path, block, page.name)).problems
    ]
    assert problems == []
