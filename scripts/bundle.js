// The library is bundled because loading a few files is several times quicker than loading hundreds. What it depends on
// is bundled with it, as plain ES modules: that keeps the install small, and asks no setting of a user's own bundler.
import { chmodSync, copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { builtinModules } from 'node:module'
import { build } from 'rolldown'
import { esmExternalRequirePlugin } from 'rolldown/plugins'

const PEERS = /^(ai($|\/)|@openai\/agents-core|@deepseek-ai\/)/

/** pg's native client and Cloudflare socket are never used, and a bundler would look for them. */
const withoutPgExtras = {
  name: 'without-pg-extras',
  resolveId: { filter: { id: /^pg-(native|cloudflare)$/ }, handler: () => '\0empty' },
  load: { filter: { id: /^\0empty$/ }, handler: () => 'module.exports = {}' },
}

/**
 * A named import that an older peer lacks is a syntax error, which comes before the adapter can say which version it
 * needs. Taken from the peer's namespace, it is only undefined.
 */
const peersAsNamespaces = {
  name: 'peers-as-namespaces',
  renderChunk: (code) =>
    code.replaceAll(/^import \{([^}]*)\} from "(ai|ai\/internal|@openai\/agents-core)";$/gm, (_, names, peer) => {
      const namespace = `$${peer.replaceAll(/\W/g, '_')}`
      return `import * as ${namespace} from "${peer}";\nconst {${names.replaceAll(' as ', ': ')}} = ${namespace};`
    }),
}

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
  external: PEERS,
  resolve: { mainFields: ['module', 'main'] },
  plugins: [esmExternalRequirePlugin({ external: [...builtinModules, /^node:/] }), withoutPgExtras, peersAsNamespaces],
  transform: { target: 'node20.19' },
  output: { dir: 'dist', cleanDir: true, comments: false, polyfillRequire: false },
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
const packages = new Set(modules.flatMap((id) => /^.*node_modules[/\\](?:@[^/\\]+[/\\])?[^/\\]+/.exec(id) ?? []))
const licenceOf = (folder) => {
  const { name, license } = JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'))
  // Some packages have their licence's text only at the end of their README.
  const file = [/^licen[cs]e/i, /^readme/i]
    .map((kind) => readdirSync(folder).find((each) => kind.test(each)))
    .find(Boolean)
  const text = readFileSync(`${folder}/${file}`, 'utf8')
  return `${name}\n${license}\n\n${/^readme/i.test(file) ? text.slice(text.search(/^#+ licen[cs]e/im)) : text}`
}
writeFileSync('dist/BUNDLED-LICENSES', [...packages].sort().map(licenceOf).join('\n\n'))
