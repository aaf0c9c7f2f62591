// Runs turns until it is killed. It prints each call whose tool begins, and anything that a provider would refuse.
import { randomUUID } from 'node:crypto'
import { writeSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { Agent } from '@openai/agents-core'
import { open } from '../../dist/index.js'
import { crashSafe } from '../../dist/openai-agents.js'
import { calls, says, ScriptedModel, toolOf } from '../support/scripted-agents.js'

const [root, id, mode] = process.argv.slice(2)
const print = (line) => writeSync(1, `${line}\n`)

function answer(input) {
  const awaited = []
  for (const { type, role, callId } of [...input, { role: 'user' }]) {
    if (type === 'function_call') awaited.push(callId)
    else if (role ? awaited.length > 0 : awaited.shift() !== callId) print('refused')
  }
  return input.at(-1).role === 'user'
    ? [says('On it'), calls(randomUUID(), 'work'), calls(randomUUID(), 'work')]
    : [says('It is done')]
}
const work = toolOf('work', (_input, _context, { toolCall }) => (print(toolCall.callId), sleep(8, 'worked')))
const agent = new Agent({ name: 'worker', model: new ScriptedModel(answer, 1), tools: [work] })

const chat = crashSafe(await open(root), id)
for (;;) await (await chat.run(agent, 'go', { stream: mode === 'stream' })).completed
