#!/bin/sh
# Installs whichever of these Debian packages are missing: the arguments, or else
# those that the build and the tests need. With MLIR_DIR set, MLIR is not among them.
set -eu

if [ $# -eq 0 ]; then
  set -- ccache clang-22 clang-format-22 clang-tidy-22 cmake g++ \
    libclang-22-dev libgtest-dev libzstd-dev lld-22 ninja-build python3-dev python3-venv \
    zlib1g-dev
  [ -n "${MLIR_DIR:-}" ] || set -- "$@" libmlir-22-dev llvm-22-dev llvm-22-tools mlir-22-tools
fi

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt-get. Assuming that it has the equivalents of: $*"
  exit 0
fi

missing=
for package; do
  status=$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) || true
  [ "$status" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing these packages with apt-get:$missing"
sudo=
[ "$(id -u)" -eq 0 ] || sudo=sudo
$sudo apt-get update -qq
# shellcheck disable=SC2086 # $missing is a list of words.
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
