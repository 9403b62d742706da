# The suites that are too slow for each pull request. A failure logs its GKEUP_CHAOS_SEED, which reproduces it.
name: Scheduled tests

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
    inputs:
      seed:
        description: GKEUP_CHAOS_SEED; empty for a new one

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        target: [chaos, node, peers]
    runs-on: ubuntu-latest
    timeout-minutes: 240
    env:
      GKEUP_CHAOS_SEED: ${{ inputs.seed || github.run_id }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      # As root, because these suites create network namespaces.
      - run: sudo --preserve-env env "PATH=$PATH" make "$TARGET"
