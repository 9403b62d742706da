# Runs `make real`, which creates and deletes a cluster that Google bills for.
# The one-time Google set-up is in docs/recipes.md.
name: Real GKE

on: workflow_dispatch

permissions:
  contents: read
  id-token: write

concurrency: real-gke

jobs:
  real:
    runs-on: ubuntu-latest
    timeout-minutes: 245
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - run: make real
        env:
          GKEUP_REAL_PROJECT: ${{ vars.GKEUP_REAL_PROJECT }}
          GKEUP_REAL_LOCATION: ${{ vars.GKEUP_REAL_LOCATION }}
          GKEUP_REAL_DNS_ZONE: ${{ vars.GKEUP_REAL_DNS_ZONE }}
          GKEUP_REAL_DNS_DOMAIN: ${{ vars.GKEUP_REAL_DNS_DOMAIN }}
          # gkeup authenticates itself, and again whenever the five-minute OIDC token expires.
          INPUT_WORKLOAD_IDENTITY_PROVIDER: ${{ vars.WIF_PROVIDER }}
          INPUT_SERVICE_ACCOUNT: ${{ vars.WIF_SERVICE_ACCOUNT }}
