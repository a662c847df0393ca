"""Reaches a graph where it runs: in a cluster, or under `headrace run`."""
