#!/bin/sh
# Installs or upgrades cursorx. It changes one file, and only after the new one has been verified and has run.
set -eu

# The release build fills this in.
published_at=''

usage() {
  cat <<'TEXT'
Usage: sh install.sh [RELEASE]

RELEASE is the folder or URL that holds a release's archives and SHA256SUMS.

  CURSORX_RELEASE      stands in for RELEASE
  CURSORX_INSTALL_DIR  where cursorx goes (default: ~/.local/bin)
  CURSORX_PLATFORM     the build to take, such as linux-x64-musl (default: this machine's)
TEXT
}

fail() {
  printf 'cursorx was not installed: %s\n' "$1" >&2
  exit "${2:-1}"
}

has() {
  command -v "$1" >/dev/null
}

detect_platform() {
  case $(uname -m) in
    x86_64 | amd64) cpu=x64 ;;
    aarch64 | arm64) cpu=arm64 ;;
    *) fail "there is no build for the processor $(uname -m)." ;;
  esac
  case $(uname -s) in
    Linux)
      # Asking ldd tells a musl system from one that merely has musl installed.
      case $(ldd --version 2>&1) in
        *musl*) echo "linux-$cpu-musl" ;;
        *) echo "linux-$cpu" ;;
      esac
      ;;
    Darwin)
      # Under Rosetta, uname reports the processor that is being emulated.
      if [ "$(sysctl -n hw.optional.arm64 2>/dev/null)" = 1 ]; then cpu=arm64; fi
      echo "darwin-$cpu"
      ;;
    MINGW* | MSYS* | CYGWIN*) echo "windows-$cpu" ;;
    *) fail "there is no build for the system $(uname -s)." ;;
  esac
}

# Copies the release's file $1 into the scratch folder.
fetch() {
  case $release in
    http://* | https://*)
      if has curl; then
        curl -fsSL -o "$scratch/$1" "$release/$1"
      elif has wget; then
        wget -q -O "$scratch/$1" "$release/$1"
      else
        fail "downloading needs curl or wget."
      fi
      ;;
    *) cp -- "${release#file://}/$1" "$scratch/$1" ;;
  esac || fail "cannot get $release/$1."
}

# Prints the checksum that the release gives for $1.
listed_checksum() {
  tr -d '\r' <"$scratch/SHA256SUMS" | awk -v name="$1" '$2 == name || $2 == "*" name { print $1 }'
}

checksum() {
  if has sha256sum; then
    sha256sum <"$1"
  elif has shasum; then
    shasum -a 256 <"$1"
  else
    fail "verifying the archive needs sha256sum or shasum."
  fi
}

# Leaves the platform's folder in the scratch folder.
fetch_and_unpack() {
  case $platform in
    windows-*) archive=cursorx-$platform.zip unpack='unzip -q' ;;
    *) archive=cursorx-$platform.tar.gz unpack='tar -xzf' ;;
  esac
  fetch SHA256SUMS
  expected=$(listed_checksum "$archive")
  [ -n "$expected" ] || fail "$release/SHA256SUMS lists no $archive."
  fetch "$archive"
  actual=$(checksum "$scratch/$archive")
  [ "${actual%% *}" = "$expected" ] || fail "the checksum of $archive is ${actual%% *}, not $expected."
  (cd "$scratch" && $unpack "$archive") || fail "cannot unpack $archive."
}

choose_release() {
  release=${1:-${CURSORX_RELEASE:-$published_at}}
  # When the script is piped in, $0 is the shell, and says nothing of where the script came from.
  if [ -z "$release" ] && [ "${0##*/}" = install.sh ] && [ -f "$(dirname "$0")/SHA256SUMS" ]; then
    release=$(dirname "$0")
  fi
  [ -n "$release" ] || fail "name the release's folder or URL: sh install.sh RELEASE" 2
  release=${release%/}
}

main() {
  case ${1:-} in
    -h | --help) usage && return ;;
    -*) fail "unknown option $1. See sh install.sh --help." 2 ;;
  esac
  [ $# -le 1 ] || fail "too many arguments. See sh install.sh --help." 2
  choose_release "$@"
  platform=${CURSORX_PLATFORM:-$(detect_platform)}
  case $platform in
    windows-*) program=cursorx.exe ;;
    *) program=cursorx ;;
  esac

  folder=${CURSORX_INSTALL_DIR:-$HOME/.local/bin}
  mkdir -p -- "$folder" || fail "cannot create $folder. Set CURSORX_INSTALL_DIR to another folder."
  folder=$(CDPATH='' cd -- "$folder" && pwd)
  [ ! -d "$folder/$program" ] || fail "$folder/$program is a folder."
  # Beside the destination, so that the last step is one rename, which a running cursorx survives.
  scratch=$(mktemp -d "$folder/.cursorx.XXXXXX") || fail "cannot write to $folder. Set CURSORX_INSTALL_DIR to another folder."
  trap 'rm -rf "$scratch"' EXIT
  trap 'exit 130' HUP INT TERM

  fetch_and_unpack
  new=$scratch/cursorx-$platform/$program
  # A browser's quarantine mark passes through cp and tar, and macOS would refuse the program that was just verified.
  case $platform in darwin-*) xattr -d com.apple.quarantine "$new" 2>/dev/null || true ;; esac
  version=$("$new" --version </dev/null) || case $platform in
    *-musl) fail "the $platform build does not run here. It needs libstdc++ (on Alpine: apk add libstdc++)." ;;
    *) fail "the $platform build does not run here." ;;
  esac
  mv -f "$new" "$folder/$program" || fail "cannot replace $folder/$program."

  printf 'Installed cursorx %s at %s\n' "$version" "$folder/$program"
  case :$PATH: in
    *:"$folder":* | *:"$folder"/:*) ;;
    *) printf 'Add %s to your PATH.\n' "$folder" ;;
  esac
  echo 'To add it to Pi and OpenCode, or to update it there, run: cursorx install'
}

# Nothing runs before this line, so a download of the script that was cut short does nothing.
main "$@"
