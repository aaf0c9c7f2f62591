// The viewer in a real browser. Each test also fails on a script error, a dialog, or a request to anywhere else.
import { afterAll, beforeAll, describe, expect, onTestFinished } from 'vitest'
import { chromiumPath, launchChromium } from './browser.js'
import { startWeb } from './web.js'

const PATIENCE_MS = 20_000

export let browser

export const inBrowser = (name, declare) =>
  describe.skipIf(!chromiumPath)(name, () => {
    beforeAll(async () => void (browser = await launchChromium()), 60_000)
    afterAll(() => browser.close())
    declare()
  })

export async function visit(store, query = {}, options = {}) {
  const web = await startWeb(store)
  const context = await browser.newContext({ viewport: { width: 1200, height: 800 }, ...options })
  context.setDefaultTimeout(PATIENCE_MS)
  const page = await context.newPage()
  const mishaps = []
  page.on('pageerror', (error) => mishaps.push(error))
  page.on('dialog', (dialog) => mishaps.push(dialog.message()))
  page.on('console', (message) => /Content Security Policy/.test(message.text()) && mishaps.push(message.text()))
  page.on('request', (request) => new URL(request.url()).origin !== web.origin && mishaps.push(request.url()))
  onTestFinished(async () => {
    await context.close()
    await web.stop()
    expect(mishaps).toEqual([])
  })
  await page.goto(web.at(query))
  return { page, web }
}

export const soon = (read) => expect.poll(read, { timeout: PATIENCE_MS })
export const texts = (page, selector) => soon(() => page.locator(selector).allTextContents())
export const link = (page, name) => page.getByRole('link', { name }).first()
export const isInSight = (locator) =>
  locator.evaluate((element) => {
    const { top } = element.getBoundingClientRect()
    const frame = element.closest('.scroller').getBoundingClientRect()
    return top >= frame.top - 1 && top < frame.bottom
  })
