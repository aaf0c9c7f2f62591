import { DBOS } from '@dbos-inc/dbos-sdk'
import { durableCalls } from '@dbos-inc/vercel-ai'
import { generateText, stepCountIs, wrapLanguageModel } from 'ai'
import { LOOK, modelSaying, turnOf } from './data.mjs'

export async function start({ location, seed, chats }) {
  const { prompt, answer } = turnOf(seed, chats, 0)
  const model = wrapLanguageModel({ model: modelSaying(answer, true), middleware: durableCalls() })
  const tools = { look: { ...LOOK, execute: () => DBOS.runStep(LOOK.execute, { name: 'look' }) } }
  const answerTo = async (text) => (await generateText({ model, prompt: text, tools, stopWhen: stepCountIs(2) })).text
  const workflow = DBOS.registerWorkflow(answerTo, { name: 'turn' })
  DBOS.setConfig({
    name: 'bench',
    systemDatabaseUrl: location,
    enableOTLP: false,
    runAdminServer: false,
    logLevel: 'error',
  })
  await DBOS.launch()
  return { fill() {}, turn: async () => (await workflow(prompt)) === answer, close: () => DBOS.shutdown() }
}
