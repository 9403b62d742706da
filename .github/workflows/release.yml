# Tests each push to main, and publishes the version at the top of CHANGELOG.md if it has no tag yet.
name: Release

on:
  push:
    branches: [main]

permissions:
  contents: read

concurrency: release

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  version:
    runs-on: ubuntu-latest
    outputs:
      pending: ${{ steps.read.outputs.pending }}
    steps:
      - uses: actions/checkout@v7
      - id: read
        run: |
          pending=$(scripts/release.sh pending)
          echo "pending=$pending" >> "$GITHUB_OUTPUT"

  binaries:
    needs: [test, version]
    if: needs.version.outputs.pending != ''
    runs-on: ubuntu-latest
    permissions:
      contents: write
      id-token: write
      attestations: write
      artifact-metadata: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
          cache: false
      - run: scripts/release.sh build
      # In a private repository, attestations need GitHub Enterprise Cloud.
      - uses: actions/attest@v4
        if: ${{ !github.event.repository.private }}
        with:
          subject-checksums: dist/SHA256SUMS
      - run: scripts/release.sh publish
        env:
          GITHUB_TOKEN: ${{ github.token }}

  image:
    needs: [binaries, version]
    runs-on: ubuntu-latest
    env:
      VERSION: ${{ needs.version.outputs.pending }}
    permissions:
      contents: read
      packages: write
      id-token: write
      attestations: write
      artifact-metadata: write
    steps:
      - uses: actions/checkout@v7
      - uses: docker/setup-buildx-action@v4
      - uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - id: names
        run: printf 'image=%s\nmajor=%s\n' "ghcr.io/${GITHUB_REPOSITORY,,}" "${VERSION%%.*}" >> "$GITHUB_OUTPUT"
      - id: push
        uses: docker/build-push-action@v7
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          build-args: VERSION=${{ env.VERSION }}
          push: true
          tags: |
            ${{ steps.names.outputs.image }}:${{ env.VERSION }}
            ${{ steps.names.outputs.image }}:${{ steps.names.outputs.major }}
      - uses: actions/attest@v4
        if: ${{ !github.event.repository.private }}
        with:
          subject-name: ${{ steps.names.outputs.image }}
          subject-digest: ${{ steps.push.outputs.digest }}
          push-to-registry: true
