// What an install brings, and what it may stand beside.
import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startCollector } from '../support/collector.js'
import { pathOf } from '../support/processes.js'
import { project, tarball } from './support.js'

const [alone, withAi5, withAi6] = [project(), project(), project()]

test('it installs in under 25 MB and 30 packages, none of them native', async () => {
  await alone.install(`npm install ${tarball}`)
  expect(Number.parseInt(await alone.run('du -sm node_modules'))).toBeLessThan(25)
  expect((await alone.run('npm ls --all --parseable')).trim().split('\n').length - 1).toBeLessThan(30)
  expect(await alone.run(`find node_modules -name '*.node'`)).toBe('')
  expect(await alone.run('turnlog demo')).toContain('TOOL_OUTCOME_UNKNOWN')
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
