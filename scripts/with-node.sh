#!/usr/bin/env bash
# Runs a command on a given release of Node, as in `scripts/with-node.sh 24 npm test`.
# If the Node on PATH is another release, conda-forge's build is installed under node_modules/.cache.
set -euo pipefail
release=$1
shift

# The dots make the comparison end at a whole number, so that 22.1 does not match 22.16.
if [[ "$(node --version)." != "v$release."* ]]; then
  prefix="$(cd "$(dirname "$0")/.." && pwd)/node_modules/.cache/node-$release"
  if ! test -x "$prefix/bin/node"; then
    if ! command -v micromamba > /dev/null; then
      echo "This needs Node $release. Put it on PATH, or install micromamba, which will fetch it." >&2
      exit 1
    fi
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "nodejs=$release" >&2
  fi
  PATH="$prefix/bin:$PATH"
fi
exec "$@"
