// The library is bundled because loading a few files is several times quicker than loading hundreds.
// Zod is bundled with it for the same reason: imported whole, it takes longer than all the rest of a command.
import { chmodSync, copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { basename } from 'node:path'
import { build } from 'rolldown'

const isBundled = (id) => /^(\.|\/|[A-Z]:|zod$|zod\/)/.test(id) || id.startsWith('\0')

const library = await build({
  input: {
    index: 'src/index.ts',
    'ai-sdk': 'src/integrations/ai-sdk/index.ts',
    'openai-agents': 'src/integrations/openai-agents/index.ts',
    adapter: 'src/integrations/adapter/index.ts',
    cordis: 'src/integrations/cordis/index.ts',
    backend: 'src/contract/index.ts',
    testing: 'src/testing/index.ts',
    cli: 'src/cli/main.ts',
    'demo-agent': 'src/cli/demo-agent.ts',
  },
  platform: 'node',
  external: (id) => !isBundled(id),
  transform: { target: 'node20.19' },
  output: { dir: 'dist', cleanDir: true, comments: false },
})
chmodSync('dist/cli.js', 0o755)

const PAGE = 'src/viewer/page'
const page = await build({
  input: { page: `${PAGE}/main.tsx` },
  platform: 'browser',
  tsconfig: `${PAGE}/tsconfig.json`,
  output: { dir: 'dist/page', minify: true, comments: false },
})
for (const name of ['index.html', 'icon.svg']) copyFileSync(`${PAGE}/${name}`, `dist/page/${name}`)
// In order of name, so `base` and `common` come before the views that refine them.
const styles = readdirSync(`${PAGE}/styles`).sort()
writeFileSync('dist/page/page.css', styles.map((name) => readFileSync(`${PAGE}/styles/${name}`, 'utf8')).join('\n'))

const modules = [...library.output, ...page.output].flatMap(({ moduleIds = [] }) => moduleIds)
const packages = new Set(modules.flatMap((id) => /^.*node_modules[/\\][^/\\]+/.exec(id) ?? []))
const licenceOf = (folder) => {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name))
  return `${basename(folder)}\n\n${readFileSync(`${folder}/${file}`, 'utf8')}`
}
writeFileSync('dist/BUNDLED-LICENSES', [...packages].sort().map(licenceOf).join('\n\n'))
