#!/bin/sh
# Runs a program that may start arm64 executables, which QEMU then emulates: qemu.sh PROGRAM [ARGS…].
# QEMU is registered in a user namespace, which needs Linux 6.7, so the machine itself stays as it is.
set -eu

if [ "${1:-}" = --inside ]; then
  shift
  ip link set lo up
  mount -t binfmt_misc binfmt_misc /proc/sys/fs/binfmt_misc
  emulator=$(mktemp)
  trap 'rm "$emulator"' EXIT
  printf '#!/bin/sh\nexec /usr/bin/qemu-aarch64 -L /usr/aarch64-linux-gnu "$@"\n' >"$emulator"
  chmod +x "$emulator"
  # An ELF file whose machine, at byte 18, is AArch64.
  printf '%s' ":arm64:M:18:\\xb7\\x00::$emulator:" >/proc/sys/fs/binfmt_misc/register
  "$@"
  exit
fi

if [ ! -x /usr/bin/qemu-aarch64 ] || [ ! -d /usr/aarch64-linux-gnu ]; then
  apt-get update -qq
  apt-get install -y -qq --no-install-recommends qemu-user libc6-arm64-cross libstdc++6-arm64-cross iproute2
fi >&2

unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc sh "$0" --inside "$@"
