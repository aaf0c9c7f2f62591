import { chmodSync, existsSync, readFileSync, statSync } from 'node:fs'
import { request } from 'node:http'
import { createServer } from 'node:net'
import { once } from 'node:events'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { addTurn } from '../support/events.js'
import { turnlog } from '../support/processes.js'
import { fingerprint, inStore, putFile, scratch } from '../support/stores.js'
import { startWeb } from '../support/web.js'

const ROUTES =
  'sessions search status summary transcript content request messages steps events types event links'.split(' ')

async function served(...args) {
  const root = scratch()
  const { $blob: hash } = await inStore(root, (log) => {
    addTurn(log.sessions.create('s'), 'a secret')
    return log.blobs.put('s', Buffer.from('<script>alert(1)</script>'))
  })
  const web = await startWeb(root, ...args)
  onTestFinished(() => web.stop())
  return { ...web, root, query: { id: 's', seq: 2, q: 'secret', hash } }
}

/** `fetch` would not send another Host. */
async function statusWith(url, options) {
  const [response] = await once(request(url, options).end(), 'response')
  return response.resume().statusCode
}

test('every data route needs the token, and none changes a log', async () => {
  const web = await served()
  const before = fingerprint(web.root)
  expect(web.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=[0-9a-f]{48}$/)
  for (const name of [...ROUTES, 'blob']) {
    const url = `${web.origin}/api/${name}?${new URLSearchParams(web.query)}`
    const statuses = [
      await statusWith(url),
      await statusWith(`${url}&token=${web.token.slice(1)}`),
      await statusWith(url, { headers: { authorization: 'Bearer ' } }),
      await statusWith(url, { headers: { cookie: `token=${web.token}` } }),
      await statusWith(`${url}&token=${web.token}`),
      (await web.request(name, web.query)).status,
    ]
    expect([name, ...statuses]).toEqual([name, 401, 401, 401, 401, 200, 200])
  }
  expect(await statusWith(`${web.origin}/api/anything`)).toBe(401)
  expect(await statusWith(`${web.origin}/api/sessions?token=${web.token}`, { method: 'DELETE' })).toBe(405)
  expect(fingerprint(web.root)).toEqual(before)
  expect((await served()).token).not.toBe(web.token)
})

test('a foreign Host or Origin is refused, even with the token', async () => {
  const { origin, token } = await served()
  const { port } = new URL(origin)
  for (const url of [`${origin}/`, `${origin}/api/sessions?token=${token}`]) {
    for (const host of ['example.com', `example.com:${port}`, `127.0.0.1.example.com:${port}`, `notlocalhost:${port}`])
      expect(await statusWith(url, { headers: { host } })).toBe(403)
    for (const foreign of ['http://example.com', 'null', 'http://127.0.0.1:1', origin.replace('http', 'https')])
      expect(await statusWith(url, { headers: { origin: foreign } })).toBe(403)
    expect(await statusWith(url, { headers: { origin } })).toBe(200)
    expect(await statusWith(url, { headers: { host: 'localhost:8080' } })).toBe(200)
  }
})

test('the page may load only itself, and a stored file is never served as a page', async () => {
  const web = await served()
  const page = await fetch(web.origin)
  const policy = page.headers.get('content-security-policy')
  expect(policy.split('; ')).toEqual(
    expect.arrayContaining([
      "default-src 'none'",
      "script-src 'self'",
      "img-src 'self' blob: data:",
      "frame-ancestors 'none'",
    ]),
  )
  expect(policy).not.toMatch(/unsafe|\*|http/)
  expect(await page.text()).not.toMatch(/secret|https?:/)
  expect(Object.fromEntries((await web.request('blob', web.query)).headers)).toMatchObject({
    'content-type': 'application/octet-stream',
    'x-content-type-options': 'nosniff',
    'cache-control': 'no-store',
    'referrer-policy': 'no-referrer',
  })
})

test('a bad request is told what is wrong with it', async () => {
  const web = await served()
  const refusals = [
    ['status', {}, 400, 'give the parameter id'],
    ['status', { id: '../s' }, 404, 'session "../s" was not found in this store'],
    ['transcript', { id: 's', from: '-1' }, 400, 'from must be a whole number, not "-1"'],
    ['event', { id: 's', seq: 99 }, 404, 'session "s" has no event 99'],
    ['blob', { hash: '../lock' }, 400, '"../lock" is not the hash of a blob'],
    ['search', { q: ' ' }, 400, 'the query must be some text, without NUL'],
  ]
  for (const [name, query, status, message] of refusals)
    await expect(web.get(name, query)).rejects.toMatchObject({ status, message })
})

test.runIf(process.platform === 'linux')('the browser is started without the token in its command line', async () => {
  const folder = scratch()
  const browser = putFile(join(folder, 'browser'), `#!/bin/sh\necho "$@" > "$0.part" && mv "$0.part" "$0.arguments"\n`)
  chmodSync(browser, 0o700)
  const options = { env: { PATH: process.env.PATH, HOME: folder, BROWSER: browser } }
  await (await served(undefined, options)).stop()
  expect(existsSync(`${browser}.arguments`)).toBe(false)

  const web = await served(['--port', '0'], options)
  await expect.poll(() => existsSync(`${browser}.arguments`), { timeout: 20_000 }).toBe(true)
  const file = readFileSync(`${browser}.arguments`, 'utf8').trim()
  expect(file).not.toContain(web.token)
  expect(readFileSync(file, 'utf8')).toContain(web.url)
  expect(statSync(file).mode & 0o777).toBe(0o600)
  expect(await web.stop()).toBe(0)
  expect(existsSync(file)).toBe(false)
})

test('a port that was asked for must be free', async () => {
  const other = createServer().listen(0, '127.0.0.1')
  await once(other, 'listening')
  onTestFinished(() => other.close())
  const run = (port) => turnlog('web', '--store', scratch(), '--no-open', '--port', String(port))
  expect(run(other.address().port)).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringMatching(/^turnlog: port \d+ is taken.*\n$/),
  })
  expect(run(70_000)).toMatchObject({ status: 1, stderr: expect.stringContaining('0 to 65535') })
})

test('a store that cannot be read fails the command, with what to give instead', () => {
  const file = putFile(join(scratch(), 'sessions.db'), '')
  for (const command of [['web', '--port', '0', '--no-open'], ['ls']])
    expect(turnlog(...command, '--store', file)).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringMatching(/not a folder.*sqlite:PATH/),
    })
})
