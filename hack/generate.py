"""Write the CRDs, the chart's copy of them and the manual's tables of fields, all from the models."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click
import yaml

from headrace_generate.crds import graph_crd, handler_crd
from headrace_generate.reference import with_reference

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = (ROOT / "crds", ROOT / "charts/headrace/templates/crds")
HEADER = "# Generated from runtime/headrace/spec by hack/generate.py; do not edit.\n"


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def generated() -> Iterator[tuple[Path, str]]:
    for crd in (graph_crd(), handler_crd()):
        names = crd["spec"]["names"]
        text = HEADER + yaml.dump(crd, Dumper=Dumper, sort_keys=False, width=120)
        yield FOLDERS[0] / f"{names['plural']}.yaml", text
        # A template, because Helm never upgrades what is in a chart's crds folder.
        yield FOLDERS[1] / f"{names['plural']}.yaml", "{{- if .Values.crds.install }}\n" + text + "{{- end }}\n"
        page = ROOT / "docs" / f"{names['singular']}.md"
        yield page, with_reference(page.read_text(), crd)


@click.command(help=__doc__)
@click.option("--check", is_flag=True, help="Change nothing, and fail if a file is stale.")
def main(check: bool) -> None:
    wanted = dict(generated())
    stale = [path for path, text in wanted.items() if not path.exists() or path.read_text() != text]
    strays = [path for folder in FOLDERS for path in folder.glob("*") if path not in wanted]
    if check and (stale or strays):
        sys.exit(f"stale: {', '.join(str(path.relative_to(ROOT)) for path in stale + strays)}; run make generate")
    for path in stale:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(wanted[path])
    for path in strays:
        path.unlink()


if __name__ == "__main__":
    main()
