#!/bin/sh
# Runs the pinned Bun, first installing the dependencies with whichever of Bun and npm is at hand.
set -e
root=$(cd "$(dirname "$0")/.." && pwd)

if [ ! -x "$root/node_modules/.bin/bun" ]; then
  if command -v bun >/dev/null; then
    (cd "$root" && bun install --frozen-lockfile >&2)
  else
    (cd "$root" && npm install --no-package-lock --no-audit --no-fund --loglevel=error >&2)
  fi
fi

PATH="$root/node_modules/.bin:$PATH" exec "$root/node_modules/.bin/bun" "$@"
