#!/bin/sh
# Reviews a branch in CI: prints the findings as JSON, and fails unless the change is approved.
#
#   CURSOR_API_KEY=… sh ci-review.sh origin/main
set -eu

diff=$(git diff "${1:-origin/main}...HEAD")
[ -n "$diff" ] || exit 0

# The checkout may be a stranger's. In a worktree its hooks are left out, and --read-only refuses writes and commands.
review=$(printf '%s\n' "$diff" | cursorx -p --read-only --worktree --no-save --timeout 600 \
  --schema "$(dirname "$0")/ci-review.schema.json" \
  "Review this change. You can read the repository's files, but not run commands. Approve it unless it has a real fault.")

printf '%s\n' "$review"
printf '%s\n' "$review" | grep -Eq '"approved" *: *true'
