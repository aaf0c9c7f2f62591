// The scripted model and tools of `turnlog demo`. The model reads its history, as a real one would.
import { blocksOf, textOf } from '../events/content.ts'
import type { StreamChunk } from '../events/shapes.ts'
import type { ModelRequest } from '../recorder/model-call.ts'
import type { RunOptions } from '../recorder/agent-loop.ts'

/** On PostgreSQL, a killed owner's session is free only once its lease runs out. */
export const DEMO_LEASE_MS = 1000

function* say(text: string, tool?: string, callNumber?: number): Generator<StreamChunk | string> {
  yield* text.split(/(?= )/)
  if (tool)
    yield {
      type: 'tool-call-delta',
      index: 1,
      id: `call_${callNumber}`,
      name: tool,
      argumentsDelta: '{"version":"2.4.0"}',
    }
}

function model({ messages }: ModelRequest): Iterable<StreamChunk | string> {
  const [result] = blocksOf(messages.at(-1))
  const next = messages.filter(({ role }) => role === 'assistant').length + 1
  if (result?.type !== 'tool-result') return say('I will run the tests first.', 'run_tests', next)
  if (result.isError)
    return say('The deploy may have gone through, so I will look before I repeat it.', 'live_version', next)
  if (textOf(result).includes('passed')) return say('The tests pass. Deploying now.', 'deploy', next)
  return say(`Production reports: ${textOf(result)}. There is no need to deploy again.`)
}

export const demoAgent = (deploy: () => unknown): RunOptions => ({
  config: { provider: 'demo', model: 'scripted' },
  system: 'You release software carefully.',
  model,
  tools: {
    run_tests: { description: 'Run the test suite', execute: () => '128 passed' },
    deploy: { description: 'Deploy a version to production', execute: deploy },
    live_version: { description: 'Ask production for its version', execute: () => '2.4.0 is live' },
  },
})
