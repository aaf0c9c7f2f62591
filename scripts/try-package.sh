#!/usr/bin/env bash
# Installs the tarball in an empty folder with install scripts blocked, then runs the demo and compiles the examples there.
# It needs a Node with built-in Zstandard.
set -euo pipefail
project="$(cd "$(dirname "$0")/.." && pwd)"
folder="$(mktemp -d)"
trap 'rm -rf "$folder"' EXIT

tarball="$(cd "$project" && npm pack --silent --pack-destination "$folder")"
cd "$folder"
echo '{ "type": "module" }' > package.json
npm install --ignore-scripts --no-audit --no-fund --loglevel error "./$tarball" @types/node@24 ai@7 @openai/agents-core@0.20 @deepseek-ai/cordis@4 @deepseek-ai/dsh-scope@0.1.0-rc.8
npx turnlog demo | grep TOOL_OUTCOME_UNKNOWN
cp "$project"/examples/*.ts .
for example in ai-sdk openai-agents; do TURNLOG_STORE=store node "$example.ts"; done
"$project/node_modules/.bin/tsc" --noEmit --strict --skipLibCheck --module nodenext --target esnext --types node ./*.ts
echo "The installed package works on Node $(node --version)."
