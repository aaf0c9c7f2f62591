// Runs turns until it is killed. It prints each call whose tool begins, and anything that a provider would refuse.
import { randomUUID } from 'node:crypto'
import { writeSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { jsonSchema, stepCountIs } from 'ai'
import { crashSafe } from '../../dist/ai-sdk.js'
import { open } from '../../dist/index.js'
import { calls, says, scriptedModel } from '../support/scripted-model.js'

const [root, id, mode] = process.argv.slice(2)
const print = (line) => writeSync(1, `${line}\n`)
const idsOf = (message, type) =>
  String(message?.content.filter((part) => part.type === type).map((part) => part.toolCallId) ?? '')

const model = scriptedModel(
  (prompt) => {
    if (
      [...prompt, undefined].some(
        (message, index) => idsOf(prompt[index - 1], 'tool-call') !== idsOf(message, 'tool-result'),
      )
    )
      print('refused')
    return prompt.at(-1).role === 'tool'
      ? [says('It is done')]
      : [says('On it'), calls(randomUUID(), 'work'), calls(randomUUID(), 'work')]
  },
  { paceMs: 1 },
)
const execute = (_, { toolCallId }) => (print(toolCallId), sleep(mode === 'hang' ? 60_000 : 8, 'worked'))
const options = {
  model,
  prompt: 'go',
  stopWhen: stepCountIs(5),
  tools: { work: { inputSchema: jsonSchema({}), execute } },
}

const chat = crashSafe(await open(root), id)
for (;;) await (await chat[mode === 'stream' ? 'streamText' : 'generateText'](options)).text
