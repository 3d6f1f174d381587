name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 50
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # The upgrade test builds the released commit.
          fetch-depth: 0
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run
      - run: >-
          npm run release -- --tag "$GITHUB_REF_NAME"
          --url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v5
        with:
          name: release
          path: dist/release
          compression-level: 0
          retention-days: 1

  # Installs the release as a user would, on the real systems, and runs the smoke test against it.
  smoke:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, macos-15-intel, windows-latest, ubuntu-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    env:
      CURSORX_INSTALL_DIR: ${{ github.workspace }}/dist/bin
      CURSORX_EXECUTABLE: ${{ github.workspace }}/dist/bin/cursorx${{ matrix.os == 'windows-latest' && '.exe' || '' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v6
        with:
          name: release
          path: dist/release
      - uses: oven-sh/setup-bun@v2
        with:
          bun-version: 1.5.0
      - if: runner.os != 'Windows'
        run: sh dist/release/install.sh
      - if: runner.os == 'Windows'
        shell: powershell
        run: dist/release/install.ps1
      - run: bun test --timeout 120000 ./test/platforms/smoke.test.ts
      - name: The same on Alpine
        if: runner.os == 'Linux'
        run: >-
          docker run --rm --init -v "$PWD:/cursorx" -w /cursorx -e CURSORX_EXECUTABLE=/root/.local/bin/cursorx
          oven/bun:1.5.0-alpine sh -c 'sh dist/release/install.sh && bun test --timeout 120000 ./test/platforms/smoke.test.ts'

  # A job of its own, so that no dependency runs beside a token that can write.
  publish:
    needs: smoke
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: release
      - run: sha256sum --check SHA256SUMS
      - run: |
          case $GITHUB_REF_NAME in *-*) prerelease=true ;; *) prerelease=false ;; esac
          gh release create "$GITHUB_REF_NAME" ./* --verify-tag --generate-notes --prerelease="$prerelease"
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
