"""`headrace delete`."""

import shutil

from headrace.cli.flags import current_flags, yes_flag
from headrace.cli.render.output import confirm, say
from headrace.cli.sites.choice import graph_command
from headrace.cli.sites.local import choose_graph
from headrace.local.deletion import clean_source, owns_slot
from headrace.local.errors import CommandError, InputError
from headrace.local.files import GraphFiles, is_locked, take_lock
from headrace.local.manifests.resources import Manifests, load_manifests
from headrace.spec.names import resolve_names
from headrace.spec.resources import ReplicationGraph


@graph_command("delete")
@yes_flag
def command(graph: str | None, yes: bool) -> None:
    """End a local graph for good, once its `headrace run` has stopped.

    It drops the slot and the publications that the graph created, unless deletionPolicy is Retain, and removes the
    graph's state from .headrace/. The topics, the targets' data and the manifests stay.
    """
    flags = current_flags()
    if not flags.files:
        raise InputError("name a local run's manifests with -f FILE; in a cluster, use kubectl delete replicationgraph")
    manifests = load_manifests(flags.files, flags.namespace)
    chosen = choose_graph(graph, manifests, flags)
    name = chosen.metadata.name
    files = GraphFiles.beside(flags.files[0], chosen.metadata.namespace, name)
    if not files.folder.is_dir():
        raise CommandError(f"{name} has no state in {files.folder}, so nothing was changed; give -f as its run had it")
    if is_locked(files.lock):
        raise CommandError(f"{name} is running; stop its `headrace run` first")
    try:
        with take_lock(files.lock):
            _delete(chosen, manifests, files, yes)
    except OSError as error:
        raise CommandError(f"cannot use the state of {name}: {error}; mend that, and run this again") from error


def _delete(graph: ReplicationGraph, manifests: Manifests, files: GraphFiles, yes: bool) -> None:
    name = graph.metadata.name
    slot = resolve_names(graph.metadata.namespace, name, graph.spec).slot
    if graph.spec.deletion_policy == "Retain":
        confirm(f"Delete {name}, and leave slot {slot} on the source?", yes)
        outcome = f"deletionPolicy is Retain, so slot {slot} stays, and holds WAL until you drop it."
    elif not owns_slot(files):
        confirm(f"Delete {name}, and leave the source as it is?", yes)
        outcome = f"It did not create slot {slot}, so nothing was dropped."
    else:
        confirm(f"Delete {name}, and drop slot {slot} and its publications from the source?", yes)
        clean_source(graph, manifests)
        outcome = f"Dropped slot {slot} and the publications that it created."
    shutil.rmtree(files.folder)
    say(f"Deleted {name}. {outcome}")
