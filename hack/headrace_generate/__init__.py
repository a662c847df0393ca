"""What hack/generate.py derives from the models."""
