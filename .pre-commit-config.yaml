# The fast part of `make lint`, from the project's own environment (`make setup`), so that versions cannot differ.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types: [python]
      - id: import-layers
        name: import layers
        entry: .venv/bin/lint-imports
        language: system
        types: [python]
        pass_filenames: false
      - id: generated-files
        name: generated files are current
        entry: .venv/bin/python hack/generate.py --check
        language: system
        files: ^(runtime/headrace/spec|crds|charts)/
        pass_filenames: false
