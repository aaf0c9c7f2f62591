// What must and must not compile against the adapters' public types. The type checker is the test: nothing here runs.
import { Agent } from '@openai/agents-core'
import { type LanguageModel, Output, stepCountIs, tool, ToolLoopAgent } from 'ai'
import type { Turnlog } from 'turnlog'
import { asModel, chatRoutes, crashSafe } from 'turnlog/ai-sdk'
import { chatRoutes as agentRoutes } from 'turnlog/openai-agents'
import { expectTypeOf } from 'vitest'
import { z } from 'zod'

declare const log: Turnlog
declare const model: LanguageModel

const chat = crashSafe(log, 'c', { compaction: { budget: 1000 } })
const tools = { add: tool({ inputSchema: z.object({ first: z.number() }), execute: ({ first }) => first + 1 }) }
const common = { log, tenant: (): string => 'ann' }

export async function calls(): Promise<void> {
  await chat.generateText({ model })
  await chat.streamText({ model })
  const { staticToolResults } = await chat.generateText({ model, tools, prompt: 'Add.' })
  expectTypeOf(staticToolResults[0]!.output).toEqualTypeOf<number>()
  const { output } = await chat.generateText({
    model,
    output: Output.object({ schema: z.object({ city: z.string() }) }),
  })
  expectTypeOf(output).toEqualTypeOf<{ city: string }>()
  await chat.streamText({
    model,
    tools,
    onStepEnd: (step) => void expectTypeOf(step.staticToolCalls[0]!.toolName).toEqualTypeOf<'add'>(),
  })
  // @ts-expect-error A call takes a prompt or messages, not both.
  await chat.generateText({ model, prompt: 'Hi.', messages: [] })
  // @ts-expect-error The option is misspelt.
  await chat.generateText({ model, instrutions: 'Be brief.' })
  asModel(model)
  crashSafe(log, 'c', { compaction: false })
}

export function routes(): void {
  chatRoutes({ ...common, agent: () => ({ model, tools, stopWhen: stepCountIs(3) }) })
  chatRoutes({ ...common, agent: async () => new ToolLoopAgent({ model, tools }) })
  chatRoutes({
    ...common,
    agent: (request) => (request ? new ToolLoopAgent({ model }) : { model, sendReasoning: false }),
  })
  chatRoutes({
    ...common,
    agent: (_, { writer }) => ({
      model,
      tools,
      onStepEnd: ({ staticToolCalls }) => writer.write({ type: 'data-sum', data: staticToolCalls[0]!.input.first }),
    }),
  })
  // @ts-expect-error The option is misspelt.
  chatRoutes({ ...common, agent: () => ({ model, instrutions: 'Be brief.' }) })
  // @ts-expect-error The option is misspelt.
  chatRoutes({ ...common, agent: async () => ({ model, tools, stopWen: stepCountIs(3) }) })
  chatRoutes({
    ...common,
    // @ts-expect-error The option is misspelt.
    agent: (_, { tenant }) => ({ model, instrutions: tenant, onError: (error) => String(error) }),
  })
  // @ts-expect-error The option is misspelt.
  void chat.respond({}, () => ({ model, instrutions: 'Be brief.' }))

  const agent = new Agent({ name: 'Clerk' })
  agentRoutes({ ...common, agent: () => agent })
  agentRoutes({ ...common, agent: async () => ({ agent, maxTurns: 3 }) })
  // @ts-expect-error The option is misspelt.
  agentRoutes({ ...common, agent: () => ({ agent, maxTurn: 3 }) })
}
