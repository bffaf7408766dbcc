#!/bin/sh
# Installs one dependency group of pyproject.toml into .venv, which it makes if need be.
set -eu
cd "$(dirname "$0")/.."

[ -x .venv/bin/pip ] || python3 -m venv .venv

# The packages are imported from the checkout.
packages=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
printf '%s\n' "$PWD/python" "$PWD/kernels" >"$packages/tegula-checkout.pth"

export PIP_DISABLE_PIP_VERSION_CHECK=1
.venv/bin/python -m pip install --quiet 'pip>=25.1' # The first that knows groups.
# Bytecode is made on import, for the few modules that are used.
.venv/bin/python -m pip install --quiet --no-compile --group "$1"
