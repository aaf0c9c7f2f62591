// The library is bundled because loading a few files is several times quicker than loading hundreds.
// Zod is bundled with it for the same reason: imported whole, it takes longer than all the rest of a command.
import { chmodSync, copyFileSync } from 'node:fs'
import { build } from 'rolldown'

const isBundled = (id) => /^(\.|\/|[A-Z]:|zod$|zod\/)/.test(id) || id.startsWith('\0')

await build({
  input: {
    index: 'src/index.ts',
    'ai-sdk': 'src/integrations/ai-sdk/index.ts',
    'openai-agents': 'src/integrations/openai-agents/index.ts',
    cordis: 'src/integrations/cordis/index.ts',
    testing: 'src/testing/index.ts',
    cli: 'src/cli/main.ts',
    'demo-agent': 'src/cli/demo-agent.ts',
  },
  platform: 'node',
  external: (id) => !isBundled(id),
  transform: { target: 'node20.19' },
  output: { dir: 'dist', cleanDir: true, comments: false },
})
copyFileSync('node_modules/zod/LICENSE', 'dist/LICENSE.zod')
chmodSync('dist/cli.js', 0o755)
