#!/bin/sh
# Runs the pinned Bun, first installing the dependencies with whichever of Bun and npm is at hand.
set -e
root=$(cd "$(dirname "$0")/.." && pwd)

if [ ! -x "$root/node_modules/.bin/bun" ]; then
  if command -v bun >/dev/null; then
    # Not --frozen-lockfile, which fails on a Bun too old to read ours. That Bun can still fetch the pinned one.
    (cd "$root" && bun install --no-save >&2)
  else
    (cd "$root" && npm install --include=dev --no-package-lock --no-audit --no-fund --loglevel=error >&2)
  fi
fi

PATH="$root/node_modules/.bin:$PATH" exec "$root/node_modules/.bin/bun" "$@"
