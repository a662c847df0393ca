"""`headrace run`: the same manifests and modules as in a cluster, as processes of this machine."""
