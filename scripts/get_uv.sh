#!/bin/sh
# Puts uv in .cache/uv/bin unless it is on the PATH. It tries pip first, since pip respects the user's mirror.
set -eu
uv --version >/dev/null 2>&1 && exit 0
echo "Installing uv into .cache/uv" >&2
python3 -m pip install --quiet --no-warn-script-location --target .cache/uv uv 2>/dev/null && exit 0
curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL=.cache/uv/bin sh -s -- --quiet
test -x .cache/uv/bin/uv || { echo "Could not install uv. Install it yourself, then run make again." >&2; exit 1; }
