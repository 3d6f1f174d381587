#!/bin/sh
# Runs a Windows program under Debian 13's Wine 10, in this checkout: wine.sh PROGRAM [ARGS…]. It needs root.
# The program has a network with only loopback, and nothing that it starts outlives it.
# Debian has no git for Windows. To test undo, put one in the checkout, and name its folder in WINEPATH as Z:\….
# The worktree's test then fails at `sessions rm`: under Wine, Bun cannot remove a tree that holds a `.git` folder.
set -eu
checkout=$(cd "$(dirname "$0")/../.." && pwd)
root=$checkout/.hosts/wine

if [ "${1:-}" = --inside ]; then
  shift
  ip link set lo up
  mount -t proc proc "$root/proc"
  # Wine sets up a new C: drive there.
  mount -t tmpfs home "$root/root"
  for folder in /sys /dev "$checkout"; do
    mkdir -p "$root$folder"
    mount --rbind "$folder" "$root$folder"
  done
  exec chroot "$root" env -i -C "$checkout" HOME=/root PATH=/usr/bin LANG=C.UTF-8 WINEDEBUG=-all \
    WINEDLLOVERRIDES=mscoree,mshtml= WINEPATH="${WINEPATH:-}" \
    CURSORX_EXECUTABLE="${CURSORX_EXECUTABLE:-}" STAND_IN_BUNDLE="${STAND_IN_BUNDLE:-}" \
    /usr/lib/wine/wine64 "$@"
fi

if [ ! -e "$root/ready" ]; then
  apt-get update -qq
  apt-get install -y -qq --no-install-recommends mmdebstrap debian-archive-keyring iproute2
  rm -rf "$root"
  # shellcheck disable=SC2016 # apt expands it.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
  mmdebstrap --mode=root --variant=essential --skip=chroot/mount --include=wine64,wine trixie "$root" ${mirror:+"$mirror"}
  touch "$root/ready"
fi >&2

unshare --net --mount --pid --fork --kill-child sh "$0" --inside "$@"
