// Finding sessions, keeping the reader's place, and a server that goes or changes.
import { expect, onTestFinished, test } from 'vitest'
import { importChats, removeSessions } from '../../src/index.ts'
import { onBackends } from '../support/backends.js'
import { times } from '../support/effort.js'
import {
  addTurn,
  APPEND,
  assistantMessage,
  closeStep,
  openStep,
  resultMessage,
  stream,
  text,
  turns,
} from '../support/events.js'
import { plainLog } from '../support/files.js'
import { writeSampleStore } from '../support/sample-store.js'
import { logPath, openStore, putFile, scratch } from '../support/stores.js'
import { inBrowser, isInSight, link, soon, texts, visit } from '../support/viewer.js'
import { startWeb } from '../support/web.js'

const chatAt = (number, more) => ({
  id: `chat-${number}`,
  tenant: `user-${number % 3}`,
  title: number % 40 === 0 ? `Quarterly report ${number}` : `Note ${number}`,
  updatedAt: 1e12 + number * 1000,
  messages: [{ role: 'user', content: 'shared words' }],
  ...more,
})
const scrollBy = (page, pixels) =>
  page.locator('.scroller').evaluate((scroller, by) => scroller.scrollBy(0, by), pixels)
/** The first item in sight, and how far it is from the top. */
const placeOf = (page) =>
  page.locator('.scroller').evaluate(async (scroller) => {
    await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))
    const { top } = scroller.getBoundingClientRect()
    const rows = [...scroller.querySelectorAll('.feed > *, [role=listitem], .hit')]
    const row = rows.find((each) => each.getBoundingClientRect().bottom > top + 1)
    return [row?.dataset.seq ?? row?.textContent, Math.round(row?.getBoundingClientRect().top - top)]
  })
const fill = async (field, value) => (await field.fill(value), field.press('Enter'))

inBrowser('finding, and keeping one’s place', () => {
  onBackends(
    (newStore) => {
      test('the list pages and filters, finds every title, and keeps its place as sessions arrive', async () => {
        const log = await openStore(newStore())
        const old = log.sessions.create('old', { meta: { cwd: '/srv/Rare-Project', createdAt: 5 } })
        await log.labels.set(old, { plan: 'pro' })
        await log.sessions.release(old)
        await importChats(
          log,
          Array.from({ length: 450 }, (_, number) => chatAt(number)),
        )
        const { page, web } = await visit(log.root)
        await soon(() => page.locator('.session-row .id').first().textContent()).toBe('chat-449')
        await soon(() =>
          page.locator('.scroller').evaluate((scroller) => ((scroller.scrollTop = 16_000), scroller.scrollTop)),
        ).toBe(16_000)
        const place = await placeOf(page)
        await importChats(log, [chatAt(1000), chatAt(1001)])
        await soon(() => page.locator('.rows').evaluate((rows) => rows.clientHeight / 54)).toSatisfy((count) =>
          [402, 453].includes(count),
        )
        expect(await placeOf(page)).toEqual(place)
        await page.reload()
        await soon(() => placeOf(page)).toEqual(place)
        await page.getByText('Note 150').click()
        await page.locator('.entry').waitFor()
        await page.goBack()
        await soon(() => placeOf(page)).toEqual(place)

        for (const [label, value] of [
          ['Project', 'rare-pro'],
          ['Label=value', 'plan=pro'],
          ['Label=value', 'plan'],
        ]) {
          await page.goto(web.at({}))
          await fill(page.getByLabel(label, { exact: true }), value)
          await texts(page, '.session-row .title').toEqual(['old'])
        }
        await page.goto(web.at({}))
        await fill(page.getByLabel('Tenant'), 'user-2')
        await soon(async () => (await page.locator('.session-row .id').allTextContents()).slice(0, 2)).toEqual([
          'chat-1001',
          'chat-449',
        ])
        await page.getByLabel('All states').selectOption('crashed')
        await page.getByText('No such sessions').waitFor()

        // A filter that is applied only as the search box is clicked still holds for the search.
        await page.goto(web.at({}))
        await page.getByLabel('Tenant', { exact: true }).fill('user-1')
        await page.locator('[role=search] input').click()
        await page.keyboard.type('shared\n')
        await soon(() => page.locator('.hit').count()).toBeGreaterThan(5)
        const found = await page.locator('.hit .about').allTextContents()
        expect(new Set(found.map((about) => /chat-(\d+)/.exec(about)[1] % 3))).toEqual(new Set([1]))

        await page.goto(web.at({ q: 'report quarter*' }))
        await texts(page, '.session-row .title').toHaveLength(5)
        await page.getByRole('button', { name: 'More sessions' }).click()
        await texts(page, '.session-row .title').toHaveLength(13)
        await page.goto(web.at({ q: 'rare project' }))
        await texts(page, '.session-row .title').toEqual(['old'])
      })
    },
    times({ quick: ['postgres'], thorough: ['files', 'postgres'] }),
  )

  test('Back, a reload and changing tabs return to the same item in each view, and Page Down works after a tab', async () => {
    const root = scratch()
    putFile(logPath(root, 's', 'none'), plainLog('s', turns(300).flat()))
    const { page, web } = await visit(root, { session: 's', view: 'model' })
    const places = {}
    for (const tab of ['Transcript', 'Timeline', 'Events']) {
      await link(page, tab).click()
      await soon(() => placeOf(page)).toEqual([expect.stringMatching(/^[012]/), expect.any(Number)])
      await page.keyboard.press('PageDown')
      await soon(() => page.locator('.scroller').evaluate(({ scrollTop }) => scrollTop)).toBeGreaterThan(300)
      for (let times = 0; times < 4; times++) await scrollBy(page, 1111).then(() => placeOf(page))
      places[tab] = await placeOf(page)
    }
    for (const tab of ['Timeline', 'Transcript'])
      await page.goBack().then(() => soon(() => placeOf(page)).toEqual(places[tab]))
    for (const [tab, place] of Object.entries(places).reverse()) {
      await link(page, tab).click()
      await soon(() => placeOf(page)).toEqual(place)
      await page.reload()
      await soon(() => placeOf(page)).toEqual(place)
    }

    const slider = page.getByLabel('Position in the log')
    for (let times = 0; times < 3; times++) {
      const before = Number(await slider.inputValue())
      await slider.press('ArrowRight')
      await soon(async () => Number(await slider.inputValue())).toBeGreaterThan(before)
    }

    await page.goto(web.at({ session: 's', q: 'prompt' }))
    await page.getByRole('button', { name: 'More results' }).click()
    await texts(page, '.hit').toHaveLength(40)
    await scrollBy(page, 1500)
    const place = await placeOf(page)
    // A click on a hit that is out of sight would scroll to it first, and so move the place.
    const hitInSight = page.locator('.hit').nth((await page.locator('.hit').allTextContents()).indexOf(place[0]) + 2)
    await hitInSight.click()
    await page.locator('.target').waitFor()
    await page.goBack()
    await soon(() => placeOf(page)).toEqual(place)
  })

  test('following survives a burst of turns and a hidden tab, and nothing moves or folds when an answer completes', async () => {
    const log = await openStore()
    const session = addTurn(log.sessions.create('s'))
    await log.sessions.flush(session)
    const { page } = await visit(log.root, { session: 's' })
    const setHidden = (value) =>
      page.evaluate((hidden) => {
        Object.defineProperty(document, 'hidden', { value: hidden, configurable: true })
        document.dispatchEvent(new Event('visibilitychange'))
      }, value)
    for (const isHidden of [false, true]) {
      await page.getByText(`Turn ${session.nextTurn - 1} completed`).waitFor()
      await setHidden(isHidden)
      for (let turn = 0; turn < 100; turn++) addTurn(session)
      await log.sessions.flush(session)
      await setHidden(false)
      await soon(() => isInSight(page.getByText(`Turn ${session.nextTurn - 1} completed`))).toBe(true)
    }

    const at = openStep(session)
    const [thought, lines] = [
      'A thought.\n\n'.repeat(30),
      Array.from({ length: 2500 }, (_, line) => `Line ${line}.\n\n`),
    ]
    const chunk = { type: 'reasoning-delta', index: 1, text: thought }
    const sourceEventSeqs = [session.append('assistant/chunk', { ...at, chunk }).seq, ...stream(session, at, lines)]
    const line = page.getByText('Line 2470.')
    await line.scrollIntoViewIfNeeded()
    const { y } = await line.boundingBox()
    const message = assistantMessage([{ type: 'reasoning', text: thought }, text(lines.join(''))])
    session.append('assistant/message', { ...at, message }, { ...APPEND, sourceEventSeqs })
    closeStep(session, at)
    await page.getByText('Turn 202 completed').waitFor()
    expect([Math.abs((await line.boundingBox()).y - y) < 1, await page.locator('.reasoning[open]').count()]).toEqual([
      true,
      1,
    ])
  })

  test('"Show all" leaves open what was being read, an open event gains its citations, and Enter searches again', async () => {
    const log = await openStore()
    const session = log.sessions.create('s')
    const at = openStep(session)
    const content = [
      { type: 'reasoning', text: 'Think. '.repeat(4000) },
      { type: 'tool-call', id: 'c', name: 'look', arguments: '{}' },
    ]
    session.append('assistant/message', { ...at, message: assistantMessage(content) }, APPEND)
    const { seq } = session.append('tool/call', { ...at, callId: 'c', name: 'look', arguments: '{}' })
    await log.sessions.flush(session)
    const { page, web } = await visit(log.root, { session: 's' })
    await texts(page, '.call .tag').toEqual(['running'])
    await page.locator('.reasoning summary').click()
    await page.getByRole('button', { name: /Show all/ }).click()
    await soon(async () => (await page.locator('.reasoning[open] .markdown').textContent()).length).toBeGreaterThan(
      27_000,
    )

    const { page: search } = await visit(log.root, { q: 'found' })
    await search.clock.install()
    await search.reload()
    await search.getByText('Nothing matches').waitFor()
    await search.clock.pauseAt(Date.now() + 1000)
    await page.goto(web.at({ session: 's', view: 'events', at: seq }))
    await page.locator('.target pre').waitFor()
    session.append(
      'tool/result',
      { ...at, message: resultMessage('c', 'found') },
      { ...APPEND, sourceEventSeqs: [seq] },
    )
    await texts(page, '.event-links dt').toEqual(['Cited by'])
    await search.getByRole('search').getByRole('searchbox').press('Enter')
    await texts(search, '.hit mark').toEqual(['found'])

    await log.sessions.release(session)
    await removeSessions(log, ['s'])
    await texts(page, '[role=alert] h2, .event').toEqual(['Not found'])
  })

  test('after a restart on another store, old tabs say how to get in, then show the new one; an old address harms none', async () => {
    const [first, second] = [await writeSampleStore(scratch()), await openStore()]
    await second.sessions.release(addTurn(second.sessions.create('other'), 'deploy elsewhere'))
    const { page, web } = await visit(first)
    const open = (address) =>
      page
        .context()
        .newPage()
        .then((tab) => tab.goto(address).then(() => tab))
    const search = await open(web.at({ q: 'deploy' }))
    for (const tab of [page, search]) await tab.getByText('Checkout times out').first().waitFor()
    await web.stop()
    for (const tab of [page, search]) await texts(tab, '[role=alert] strong').toEqual(['The server does not answer.'])
    const next = await startWeb(second.root, ['--port', new URL(web.origin).port, '--no-open'])
    onTestFinished(() => next.stop())
    for (const tab of [page, search]) await texts(tab, '[role=alert] h2, .title').toEqual(['This page needs its token'])
    await open(next.url)
    const old = await open(web.url)
    for (const tab of [page, search, old])
      await soon(async () => new Set(await tab.locator('.title').allTextContents())).toEqual(
        new Set(['deploy elsewhere']),
      )
  })

  test('the model’s view comes back with its server', async () => {
    const { page } = await visit(await writeSampleStore(scratch()), { session: 'checkout', view: 'model', step: 1 })
    await texts(page, '.toolbar h2').toEqual(['Turn 1, step 1'])
    await page.context().setOffline(true)
    await page.keyboard.press(']')
    await texts(page, '[role=alert] strong').toEqual(['The server does not answer.'])
    await page.context().setOffline(false)
    await texts(page, '.toolbar h2, [role=alert]').toEqual(['Turn 1, step 2'])
  })

  test('at 360 pixels, each message has its link and no tag is cut off', async () => {
    const { page, web } = await visit(await writeSampleStore(scratch()), {}, { viewport: { width: 360, height: 700 } })
    for (const query of [{}, ...['timeline', ''].map((view) => ({ session: 'checkout', view }))]) {
      await page.goto(web.at(query))
      await page.locator('.tag').first().waitFor()
      const cut = await page.locator('.tag').evaluateAll((tags) =>
        tags
          .filter((tag) => {
            const { right } = tag.getBoundingClientRect()
            for (let outer = tag.parentElement; outer; outer = outer.parentElement)
              if (getComputedStyle(outer).overflowX !== 'visible' && right > outer.getBoundingClientRect().right + 1)
                return true
            return false
          })
          .map(({ textContent }) => textContent),
      )
      expect([query, cut]).toEqual([query, []])
    }
    expect(await page.locator('.time:visible').count()).toBe(await page.locator('.entry').count())
  })
})
