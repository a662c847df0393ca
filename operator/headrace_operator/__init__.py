"""The control plane: the reconciler and the admission webhook. It never reads a user's Secret or reaches a server."""
