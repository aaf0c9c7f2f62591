// examples/next-chat, built from the tarball as a standalone server and driven in Chromium.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync } from 'node:fs'
import { createServer } from 'node:net'
import { basename, join } from 'node:path'
import { beforeAll, expect, onTestFinished, test } from 'vitest'
import { onBackends } from '../support/backends.js'
import { launchChromium } from '../support/browser.js'
import { pathOf } from '../support/processes.js'
import { project, tarball } from './support.js'

const { folder, env, run, install } = project()
// The server runs where the project's node_modules is out of reach.
const deployed = project().folder
const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=='

beforeAll(async () => {
  const isSource = (path) => !/^(node_modules|\.next|chats\.db.*)$/.test(basename(path))
  cpSync(pathOf('examples/next-chat'), folder, { recursive: true, filter: isSource })
  await install(`npm install ${tarball}`)
  expect(await run('npm run build 2>&1')).not.toMatch(/warning/i)
  await run(`cp -r .next/standalone/. ${deployed} && cp -r .next/static ${deployed}/.next/`)
})

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}

async function openApp(DATABASE_URL) {
  const PORT = await freePort()
  const origin = `http://127.0.0.1:${PORT}`
  async function startServer() {
    const server = spawn(process.execPath, [join(deployed, 'server.js')], {
      env: { ...env, DATABASE_URL, PORT, HOSTNAME: '127.0.0.1' },
      stdio: ['ignore', 'ignore', 'inherit'],
    })
    onTestFinished(() => void server.kill('SIGKILL'))
    await expect.poll(() => fetch(`${origin}/api/chat`).then(({ status }) => status), { timeout: 30_000 }).toBe(200)
    return server
  }
  let server = await startServer()
  const browser = await launchChromium()
  onTestFinished(() => browser.close())
  const page = await browser.newPage()
  await page.goto(origin)
  const button = (name) => page.getByRole('button', { name, exact: true })
  return {
    page,
    button,
    async send(text) {
      await page.getByLabel('Message', { exact: true }).fill(text)
      await button('Send').click()
    },
    /** The text of each message, once the last has ended with these words. */
    async shownAfter(words) {
      await page.locator('article').last().getByText(words).waitFor()
      await button('Send').waitFor()
      return page.locator('article .parts').allTextContents()
    },
    async restart(signal) {
      server.kill(signal)
      await once(server, 'exit')
      server = await startServer()
    },
  }
}

onBackends(
  (newStore) => {
    test('the open page gets its answer after the server is killed or replaced inside a tool call', async () => {
      const { page, send, shownAfter, restart } = await openApp(newStore())
      for (const [count, signal] of ['SIGKILL', 'SIGTERM'].entries()) {
        await send('What is the weather in Lisbon?')
        await page.getByText('Running').waitFor()
        await page.waitForTimeout(500)
        await restart(signal)
        const shown = await shownAfter('18 degrees')
        expect(shown).toHaveLength(2 * count + 2)
        expect(shown.at(-1)).toMatch(/^weatherDone[^I]*It is clear there, and 18 degrees\.$/)
        await page.reload()
        expect(await shownAfter('18 degrees')).toEqual(shown)
      }
    })
  },
  ['files', 'sqlite', 'postgres'],
)

test('edit, regenerate, stop, an approval, an attachment, search and two users', async () => {
  const { page, button, send, shownAfter } = await openApp(undefined)
  await send('Hello walrus')
  await shownAfter('prompt 1')
  await button('Edit').click()
  await page.getByLabel('Edited message').fill('Hello narwhal')
  await button('Save').click()
  await shownAfter('"Hello narwhal"')
  await button('Regenerate').click()
  expect(await shownAfter('a story.')).toEqual(['Hello narwhal', expect.stringContaining('prompt 1 ')])

  await send('Tell me a story')
  await page.getByText('The keeper climbed').waitFor()
  await button('Stop').click()
  expect((await shownAfter('The keeper')).at(-1).length).toBeLessThan(1000)

  await send('Email the team')
  await button('Approve').click()
  await shownAfter('The email is sent.')

  await page
    .locator('[type=file]')
    .setInputFiles({ name: 'dot.png', mimeType: 'image/png', buffer: Buffer.from(PIXEL, 'base64') })
  await page.getByText('dot.png').waitFor()
  await send('Keep this')
  const shown = await shownAfter('I have your file')
  await page.reload()
  expect(await shownAfter('I have your file')).toEqual(shown)
  expect(await page.getByAltText('dot.png').evaluate((image) => image.naturalWidth)).toBe(1)

  const address = page.url()
  await page.getByRole('link', { name: 'New chat' }).click()
  await page.getByText('What can I do').waitFor()
  await send('Another chat')
  const titles = () => page.locator('nav a').allTextContents()
  await expect.poll(titles, { timeout: 10_000 }).toEqual(['Another chat', expect.stringMatching(/^Hello/)])
  await page.getByLabel('Search chats').fill('keepe')
  await expect.poll(titles, { timeout: 10_000 }).toEqual([expect.stringMatching(/^Hello/)])

  await button('user-b').click()
  await page.locator('[aria-pressed=true]', { hasText: 'user-b' }).waitFor()
  await page.goto(address)
  await page.getByText('What can I do').waitFor()
  expect([await titles(), await page.locator('article').count()]).toEqual([[], 0])
})
