// Five APIs on loopback. Each refuses a request that breaks one of its rules, and otherwise does what the prompt names.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { text as readText } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'
import { anthropic } from './anthropic.js'
import { gemini } from './gemini.js'
import { chat, mistral, responses } from './openai.js'

export async function startApis() {
  const state = {
    bodies: [],
    /** The rules that requests broke. Size, files and `failWith` are refusals that nobody could have foreseen. */
    broken: [],
    cancelled: new Set(),
    refusedFiles: new Set(),
    failWith: undefined,
    failOnceWith: undefined,
    lastId: undefined,
    windowCharacters: 60_000,
    charactersPerToken: 4,
  }
  function answer(path, text) {
    const api = [anthropic, responses, chat, mistral, gemini].find((each) => each.path.test(path))
    const body = JSON.parse(text)
    const last = api.lastOf(body)
    const broken = Object.keys(api.rules).filter((rule) => !api.rules[rule](body, state))
    if (last.role !== 'user' && last.role !== 'tool') broken.push('a request ends with a prompt or a result')
    if (broken.length > 0) state.broken.push({ path, broken, body })
    if (state.failWith) return [state.failWith, 'it failed']
    const passing = state.failOnceWith
    state.failOnceWith = undefined
    if (passing) return [passing, 'it failed for a moment']
    if (broken.length > 0) return [400, broken.join()]
    if (text.length > state.windowCharacters) return [400, 'prompt is too long']
    if ([...state.refusedFiles].some((file) => text.includes(file.toString('base64'))))
      return [400, 'the file is refused']
    const words = last.role === 'user' ? (last.text ?? '').split(' ') : []
    const calls = words.flatMap((word) => /^call:(\w+)$/.exec(word)?.[1] ?? [])
    state.lastId = `r${state.bodies.length}`
    const tokens = Math.ceil(text.length / state.charactersPerToken)
    return [200, api.answer(body, { id: state.lastId, calls, searches: words.includes('search'), tokens })]
  }
  const server = createServer(async (request, response) => {
    const text = await readText(request)
    state.bodies.push(text)
    const [status, body] = answer(request.url, text)
    const error = { type: 'invalid_request_error', message: body, code: status, status: 'INVALID_ARGUMENT' }
    response.writeHead(status, { 'content-type': 'application/json' })
    response.end(
      JSON.stringify(
        status === 200 ? body : { object: 'error', ...error, code: null, param: null, type: 'error', error },
      ),
    )
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  const at = (name) => ({ baseURL: `http://127.0.0.1:${server.address().port}/${name}`, apiKey: 'none' })
  return Object.assign(state, { at })
}
