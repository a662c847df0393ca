name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.targets }} (PostgreSQL ${{ matrix.source }} to ${{ matrix.target }})
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {targets: quick integration, source: 18, target: 18}
          - {targets: integration, source: 15, target: 15}
          - {targets: integration, source: 15, target: 18}
          - {targets: control argocd, source: 18, target: 18}
          - {targets: e2e, source: 18, target: 18}
    env:
      LAB_CLUSTER: kind
      LAB_LOGS: build/logs
      LAB_SOURCE_VERSION: ${{ matrix.source }}
      LAB_TARGET_VERSION: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make ${{ matrix.targets }}
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-${{ strategy.job-index }}
          path: build/logs
