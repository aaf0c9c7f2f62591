import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'

const CLI = fileURLToPath(new URL('../../dist/cli.js', import.meta.url))

/** Runs `turnlog web` on a free port, and resolves once it has printed its address. */
export async function startWeb(store, args = ['--port', '0', '--no-open'], options = {}) {
  const child = spawn(process.execPath, [CLI, 'web', '--store', store, ...args], options)
  let errors = ''
  child.stderr.on('data', (data) => (errors += data))
  const closed = once(child, 'close')
  const failed = closed.then(() => Promise.reject(new Error(errors)))
  const [url] = await Promise.race([once(createInterface(child.stdout), 'line'), failed])
  const { origin, searchParams } = new URL(url)
  const token = searchParams.get('token')
  const request = (name, query) =>
    fetch(`${origin}/api/${name}?${new URLSearchParams(query)}`, { headers: { authorization: `Bearer ${token}` } })
  return {
    url,
    origin,
    token,
    pid: child.pid,
    request,
    /** The address of a view, with the token. */
    at: (query) => `${origin}/?${new URLSearchParams({ ...query, token })}`,
    async get(name, query) {
      const response = await request(name, query)
      const body = await response.json()
      if (!response.ok) throw Object.assign(new Error(body.error), { status: response.status })
      return response.status === 202 ? this.get(name, query) : body
    },
    /** Resolves to the exit code. */
    async stop() {
      child.kill('SIGINT')
      return (await closed)[0]
    },
  }
}
