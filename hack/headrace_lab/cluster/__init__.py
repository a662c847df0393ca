"""Disposable Kubernetes clusters: a bare control plane, kind, or a real node that needs no Docker."""
