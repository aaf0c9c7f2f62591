// The examples and each sample in the docs, run on the tarball. So are those of the last release.
import { execSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { beforeAll, expect, onTestFinished, test } from 'vitest'
import { inNewSchema, urls } from '../support/backends.js'
import { startCollector } from '../support/collector.js'
import { pages, samplesIn } from '../support/docs.js'
import { pathOf } from '../support/processes.js'
import { project, tarball } from './support.js'

const { folder, env, run, install } = project()
const RELEASE = '47352ae'
const FRAMEWORKS =
  '@types/node@24 @hono/node-server@1 ai@7 @ai-sdk/react@4 react@19 @types/react@19 @openai/agents-core@0.20 @deepseek-ai/cordis@4 @deepseek-ai/dsh-scope@0.1.0-rc.8'

const fromGit = (command) => execSync(`git ${command}`, { cwd: pathOf(''), encoding: 'utf8' })
const releasedDocs = fromGit(`grep -h -e '' ${RELEASE} -- README.md 'docs/*.md'`)
const releasedCommands = [...releasedDocs.matchAll(/^```sh\n([^]*?)\n```/gm)].flatMap(([, code]) => code.split('\n'))

const linesOf = (language) =>
  pages.flatMap((page) => samplesIn(page, language).flatMap((code) => code.trim().split('\n')))

beforeAll(async () => {
  await install(`npm install ${tarball} ${FRAMEWORKS}`)
  cpSync(pathOf('examples'), folder, { recursive: true, filter: (path) => !path.includes('next-chat') })
  cpSync(pathOf('examples/01-record.ts'), join(folder, 'agent.ts'))
  for (const line of linesOf('sh')) if (line.startsWith('npm install')) await install(line)
  await run(`git -C ${pathOf('')} archive --prefix released/ ${RELEASE} examples | tar x`)
  for (const store of ['', './sessions', '~/.dsh/sessions', 'sqlite:sessions.db'])
    await run(`TURNLOG_STORE=${store} node agent.ts`)
})

test('the demo runs', async () => expect(await run('npx turnlog demo')).toContain('TOOL_OUTCOME_UNKNOWN'))

test('the examples compile against its declarations', () =>
  expect(
    run(
      `${pathOf('node_modules/.bin/tsc')} --noEmit --strict --skipLibCheck --allowImportingTsExtensions --module nodenext --target esnext --types node *.ts`,
    ),
  ).resolves.toBe(''))

test('its own declarations compile', () => {
  const entries = ['index', 'contract/index', 'integrations/adapter/index', 'testing/index'].map(
    (name) => `node_modules/turnlog/dist/types/${name}.d.ts`,
  )
  const flags = '--noEmit --strict --module nodenext --target esnext --types node'
  return expect(run(`${pathOf('node_modules/.bin/tsc')} ${flags} ${entries.join(' ')}`)).resolves.toBe('')
})

test.each(readdirSync(pathOf('examples')).filter((name) => name.endsWith('.ts') && name !== 'map-backend.ts'))(
  '%s runs',
  async (name) => expect(await run(`TURNLOG_STORE=of-${name} node ${name}`)).toMatch(/\w/),
)

test.each(fromGit(`ls-tree --name-only ${RELEASE}:examples`).trim().split('\n'))(
  '%s of the last release runs',
  async (name) => expect(await run(`TURNLOG_STORE=of-released-${name} node released/examples/${name}`)).toMatch(/\w/),
)

async function checkWeb(line) {
  const child = spawn('bash', ['-c', `exec ${line}`], { cwd: folder, env })
  onTestFinished(() => child.kill())
  const url = new URL((await once(createInterface(child.stdout), 'line'))[0])
  for (const path of ['/', '/page.js', '/page.css']) expect((await fetch(url.origin + path)).status).toBe(200)
  expect((await (await fetch(`${url.origin}/api/sessions${url.search}`)).json()).sessions).toMatchObject([
    { id: 'chat-1' },
  ])
}

// The README's two lines that begin with `npm ci` are for a checkout, and .ci/run runs them.
const commands = [...new Set([...linesOf('sh'), ...releasedCommands])].filter((line) => !line.startsWith('npm '))
test.each(commands)('%s', async (line) => {
  if (line.startsWith('turnlog web')) return checkWeb(line)
  const collector = await startCollector()
  const local = line
    .replace('postgres://me@localhost/app', `'${inNewSchema(urls.postgres)}'`)
    .replace('http://localhost:4318', collector.origin)
  expect(await run(`exec 2>&1; ${local}`)).toMatch(/\w/)
  expect(collector.records.length > 0).toBe(line.includes('TELEMETRY_MODE'))
})

test.each(linesOf('sql'))('%s', async (query) => {
  const { DatabaseSync } = process.getBuiltinModule('node:sqlite')
  using database = new DatabaseSync(join(folder, 'sessions.db'), { readOnly: true })
  expect(database.prepare(query).all()).not.toEqual([])
})

test.each(linesOf('json'))('%s', async (settings) => {
  if (!settings.includes('mcpServers')) {
    writeFileSync(join(folder, 'sample.json'), settings)
    return expect(await run('turnlog import sample.json --store sample')).toBe(`${JSON.parse(settings).id}\n`)
  }
  const client = new Client({ name: 'test', version: '1' })
  await client.connect(new StdioClientTransport({ ...JSON.parse(settings).mcpServers.turnlog, cwd: folder, env }))
  onTestFinished(() => client.close())
  expect((await client.listTools()).tools).toHaveLength(5)
})

test('it carries the licences of what it bundles', () => {
  const licences = readFileSync(join(folder, 'node_modules/turnlog/dist/BUNDLED-LICENSES'), 'utf8')
  for (const name of ['zod', 'pg', '@opentelemetry/sdk-logs', 'preact', 'markdown-it', 'diff'])
    expect(licences).toMatch(new RegExp(`^${name}$`, 'm'))
})
