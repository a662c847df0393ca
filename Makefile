# hack/lab makes .venv and fetches all else that a target needs, so Python and make are the only prerequisites.
BIN     := .venv/bin
WORKERS ?= 3

.DEFAULT_GOAL := help
.PHONY: help setup demo test quick lint unit integration kubernetes control argocd e2e bench generate format clean

help: ## List these targets; ARGS="..." passes options to pytest or the benchmark
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

setup: ## Install the project and its development tools into .venv
	@hack/lab --no-servers -- true

demo: setup ## Set everything up and show the product working
	PATH="$(CURDIR)/$(BIN):$$PATH" hack/demo

# The suites on Kubernetes mostly wait, so they run beside the integration tests.
test: quick ## Set everything up and run every check, as CI does
	$(MAKE) --no-print-directory --jobs=2 --output-sync=recurse integration kubernetes

quick: lint unit ## Run the checks that need no server

lint: setup ## Check style, types, import layers and generated files
	$(BIN)/ruff check . hack/lab
	$(BIN)/ruff format --check . hack/lab
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python hack/generate.py --check

unit: setup ## Run the unit tests
	$(BIN)/pytest tests/unit $(ARGS)

integration: ## Run the tests that need PostgreSQL and Kafka
	hack/lab --no-fsync -- pytest tests/integration --numprocesses $(WORKERS) --dist loadgroup $(ARGS)

kubernetes: ## Run the next three, one after another
	$(MAKE) control
	$(MAKE) argocd
	$(MAKE) e2e

control: ## Run the tests that need only a Kubernetes control plane
	hack/lab --api --no-servers -- pytest tests/control $(ARGS)

argocd: ## Run the tests that need Argo CD beside the control plane
	hack/lab --api --no-servers -- pytest tests/argocd $(ARGS)

e2e: ## Run the tests that need a cluster
	hack/lab --no-fsync --cluster -- pytest tests/e2e $(ARGS)

bench: ## Run the benchmarks, beside the peers; ARGS=--help lists the workloads
	hack/lab -- python -m headrace_bench $(ARGS)

generate: setup ## Regenerate the CRDs from the models
	$(BIN)/python hack/generate.py

format: setup ## Format the code and apply the linter's safe fixes
	$(BIN)/ruff check --fix-only . hack/lab
	$(BIN)/ruff format . hack/lab

clean: ## Remove .venv, build results and the checkers' caches
	rm -rf .venv build dist .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache
