"""The tables of fields in the manual, from the CRDs."""

import re
from collections.abc import Iterator

from headrace_operator.kinds import Body

_SECTION = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def with_reference(page: str, crd: Body) -> str:
    """The page, with the table of spec or status between each pair of markers."""
    root = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]

    def table(match: re.Match[str]) -> str:
        rows = "".join(_rows(root[match[2]], "", {}))
        return f"{match[1]}| Field | Type | Meaning |\n|---|---|---|\n{rows}{match[3]}"

    return _SECTION.sub(table, page)


def _rows(schema: Body, prefix: str, shown: dict[str, str]) -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        path, inner = f"{prefix}{name}", field.get("items", field)
        text = field["description"].replace("<", "&lt;").replace("*", r"\*")
        required = ", required" if name in schema.get("required", ()) else ""
        first = shown.setdefault(repr(inner["properties"]), path) if len(inner.get("properties", ())) > 2 else path
        yield f"| `{path}` | {_type(field)}{required} | {text}{'' if first == path else f' As `{first}`.'} |\n"
        if first == path:
            yield from _rows(inner, f"{path}[]." if "items" in field else f"{path}.", shown)


def _type(field: Body) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if "items" in field:
        return f"list of {_type(field['items'])}"
    return "map" if "additionalProperties" in field else str(field["type"])
