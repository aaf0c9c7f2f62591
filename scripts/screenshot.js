// Makes the README's picture from the tests' sample store. Build first.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { launchChromium } from '../test/support/browser.js'
import { writeSampleStore } from '../test/support/sample-store.js'
import { startWeb } from '../test/support/web.js'

const store = await writeSampleStore(mkdtempSync(join(tmpdir(), 'turnlog-sample-')))
const [web, browser] = await Promise.all([startWeb(store), launchChromium()])
try {
  const page = await browser.newPage({ viewport: { width: 1000, height: 780 }, timezoneId: 'UTC' })
  await page.goto(web.at({ session: 'checkout' }))
  await page.locator('.picture').waitFor()
  await page.locator('.error summary').click()
  await page
    .locator('.user.message')
    .nth(1)
    .evaluate((prompt) => {
      prompt.scrollIntoView()
      prompt.closest('.scroller').scrollBy(0, -12)
    })
  await page.mouse.move(0, 0)
  await page.screenshot({ path: 'docs/viewer.png' })
} finally {
  await Promise.all([browser.close(), web.stop()])
  rmSync(store, { recursive: true })
}
