// Routes in this process, with a page and plain requests to call them.
import { Page, plain } from './page.js'

export const user = (id, text) => ({ id, role: 'user', parts: [{ type: 'text', text }] })

export function clientOf(handle) {
  const fetch = (url, init) => handle(new Request(url, { ...init, headers: { 'content-type': 'application/json' } }))
  async function call(method, path, body) {
    const response = await fetch(`http://chat.test/api/chat${path}`, { method, body: body && JSON.stringify(body) })
    const text = await response.text()
    return { status: response.status, text, json: text.startsWith('{') ? JSON.parse(text) : undefined }
  }
  const load = async (id = 'c') => (await call('GET', `/${id}`)).json
  return {
    fetch,
    call,
    load,
    /** A tab that has just been opened. */
    tab: async (id = 'c', options = {}) => new Page(id, { fetch }, plain((await load(id)).messages ?? []), options),
  }
}

/** The code of the refusal that a page got. */
export const codeOf = ({ error }) => error && JSON.parse(error.message).code
