#!/bin/sh
# Drafts the commit message from the staged change. If that fails, the commit goes on without a draft.
#
#   install -m 755 commit-hook.sh .git/hooks/prepare-commit-msg
set -eu

# Git names a source when there is a message already: from -m, a template, a merge or --amend.
[ -z "${2:-}" ] || exit 0

draft=$(git diff --cached | cursorx -p --final --read-only --no-save --timeout 120 \
  "Write the commit message for this change: a short imperative subject, a blank line, and why. Give only the message.") ||
  exit 0

comments=$(cat "$1")
printf '%s\n%s\n' "$draft" "$comments" > "$1"
