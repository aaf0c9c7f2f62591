// What an install brings, and what it may stand beside.
import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { beforeAll, describe, expect, test } from 'vitest'
import { onBackends } from '../support/backends.js'
import { startCollector } from '../support/collector.js'
import { pathOf } from '../support/processes.js'
import { project, tarball } from './support.js'

const [withAi5, withAi6] = [project(), project()]

// npm clones the last commit, so a change that is not committed is tested only in the tarball.
const gitUrl = `git+${pathToFileURL(pathOf(''))}`.replace(/\/$/, '')
/** npm may compile zstd-napi, and does so twice for a git URL, because it first installs and builds the clone. */
const INSTALL_MS = 900_000

// The last two numbers are the most packages and megabytes that an install may bring.
describe.each([
  ['the tarball on Node 20', 20, tarball, 50, 65],
  ['the git URL on Node 20', 20, gitUrl, 50, 65],
  ['the tarball on Node 24', 24, tarball, 50, 65],
  ['the git URL on Node 24', 24, gitUrl, 50, 65],
  ['the tarball on Node 24, with install scripts blocked', 24, `${tarball} --ignore-scripts`, 50, 60],
  ['the tarball on Node 24, without optional packages', 24, `${tarball} --omit=optional`, 2, 20],
])('%s', (_, release, installed, mostPackages, mostMegabytes) => {
  const { folder, run, installWithScripts } = project()
  const onNode = `${pathOf('scripts/with-node.sh')} ${release}`

  beforeAll(async () => {
    await installWithScripts(`${onNode} npm install ${installed}`)
    cpSync(pathOf('test/package/programs/core-only.js'), join(folder, 'core-only.js'))
  }, INSTALL_MS)

  test(`it brings at most ${mostPackages} packages and ${mostMegabytes} MB`, async () => {
    const packages = (await run('npm ls --all --parseable')).trim().split('\n').slice(1)
    expect(packages.length).toBeLessThanOrEqual(mostPackages)
    expect(Number.parseInt(await run('du -sm node_modules'))).toBeLessThanOrEqual(mostMegabytes)
  })

  test('the demo runs', async () =>
    expect(await run(`${onNode} npx --no turnlog demo`)).toContain('TOOL_OUTCOME_UNKNOWN'))

  onBackends(
    (newStore) =>
      test('one process records, and another resumes and searches', async () => {
        const location = newStore()
        const ask = async (prompt) => JSON.parse(await run(`${onNode} node core-only.js '${location}' ${prompt}`))
        expect(await ask('trilobite')).toMatchObject({ messages: 2 })
        // Only a Node that lacks SQLite and Zstandard may load the native packages that stand in for them.
        expect(await ask('ammonite')).toEqual({ release, messages: 4, found: ['dig'], usesAddon: release === 20 })
      }),
    ['files', 'sqlite', 'postgres'],
  )
})

test.each([
  ['ai@5 @openai/agents-core@0.5 @opentelemetry/sdk-logs@0.200', withAi5],
  ['ai@6 @openai/agents-core@0.19', withAi6],
])(
  'beside %s the core and telemetry work, and each adapter names what it needs',
  async (peers, { folder, install, run }) => {
    await install(`npm install ${peers} zod`)
    await install(`npm install ${tarball}`)
    cpSync(pathOf('examples/01-record.ts'), join(folder, 'agent.ts'))
    const collector = await startCollector()
    await run(`TURNLOG_TELEMETRY_MODE=FULL OTEL_EXPORTER_OTLP_ENDPOINT=${collector.origin} node agent.ts`)
    expect(collector.records).not.toEqual([])
    await expect(run(`node --input-type=module -e "import 'turnlog/ai-sdk'"`)).rejects.toThrow('needs ai 7.1')
    await expect(run(`node --input-type=module -e "import 'turnlog/openai-agents'"`)).rejects.toThrow(
      'needs @openai/agents-core 0.20',
    )
  },
)
