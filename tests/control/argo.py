"""Runs the shipped Lua as Argo CD does: Lua 5.1 with base, package and table, and a small `os` to require."""

from typing import Any

import yaml
from lupa import lua51

from headrace_lab.places import CHECKOUT
from tests.support.manifests import Object

_SCRIPTS = yaml.safe_load((CHECKOUT / "examples/argocd/argocd-cm.yaml").read_text())["data"]
_ACTIONS = yaml.safe_load(_SCRIPTS["resource.customizations.actions.headrace.dev_ReplicationGraph"])
_SANDBOX = """
debug.setmetatable("", nil)
local safe_os = {time = os.time, date = os.date}
os, string, math, io, debug, coroutine, python = nil
package.loaded, package.preload, package.path, package.cpath = {}, {os = function() return safe_os end}, "", ""
for name in pairs(debug_registry._LOADED) do debug_registry._LOADED[name] = nil end
debug_registry = nil
"""


def run(script: str, body: Object) -> Any:
    runtime = lua51.LuaRuntime(register_eval=False, register_builtins=False)
    runtime.execute("debug_registry = debug.getregistry()" + _SANDBOX)
    runtime.globals().obj = runtime.table_from(body, recursive=True)
    return _plain(runtime.execute(script))


def health(body: Object) -> Any:
    return run(_SCRIPTS[f"resource.customizations.health.headrace.dev_{body['kind']}"], body)


def enabled_actions(body: Object) -> set[str]:
    return {name for name, action in run(_ACTIONS["discovery.lua"], body).items() if not action["disabled"]}


def action_patch(name: str, body: Object) -> Any:
    """The merge patch that Argo CD derives from the action's result."""
    (script,) = (action["action.lua"] for action in _ACTIONS["definitions"] if action["name"] == name)
    return _difference(run("return obj", body), run(script, body))


def _difference(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {key: _difference(old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)}


def _plain(value: Any) -> Any:
    if lua51.lua_type(value) != "table":
        return value
    entries = {key: _plain(item) for key, item in value.items()}
    return list(entries.values()) if 1 in entries else entries
