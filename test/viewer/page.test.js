import { readFileSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { batches } from '../../peers/bench/workload.mjs'
import { onBackends } from '../support/backends.js'
import { times } from '../support/effort.js'
import {
  addTurn,
  APPEND,
  assistantMessage,
  closeStep,
  CONFIG,
  openStep,
  resultMessage,
  stream,
  text,
  turns,
  userMessage,
} from '../support/events.js'
import { plainLog } from '../support/files.js'
import { start } from '../support/processes.js'
import { chart, writeSampleStore } from '../support/sample-store.js'
import { logPath, openStore, putFile, scratch } from '../support/stores.js'
import { browser, inBrowser, isInSight, link, soon, texts, visit } from '../support/viewer.js'

const sample = () => writeSampleStore(scratch())

inBrowser('the page', () => {
  onBackends(
    (newStore) => {
      test('lists a tree, and a search leads to the marked event', async () => {
        const { page } = await visit(await writeSampleStore(newStore()))
        await texts(page, '.session-row .title').toEqual([
          'Checkout times out',
          'Review the other retry loops.',
          'The fix, tried again',
          'Say hello in Chinese.',
        ])
        await texts(page, '.session-row .tag, .session-row .badge').toEqual([
          'idle',
          'subagent',
          'idle',
          'fork',
          'crashed',
          'idle',
        ])
        await texts(page, '[data-row="0"] :is(.project, .tokens)').toEqual(['checkout', '71.9K'])
        await page.getByRole('button', { name: '2 sessions from this one' }).click()
        await texts(page, '.session-row .id').toEqual(['checkout', 'greeting'])
        await page.getByLabel('All states').selectOption('crashed')
        await texts(page, '.session-row .id').toEqual(['second-try'])

        await page.getByRole('search').getByRole('searchbox').fill('readme')
        await page.keyboard.press('Enter')
        await texts(page, '.hit mark').toEqual(['README', 'README'])
        await link(page, /Checkout times out/).click()
        await texts(page, '.target pre mark').toEqual(['README'])
        await page.getByRole('search').getByRole('searchbox').fill('latency')
        await page.keyboard.press('Enter')
        await link(page, /back to normal/).click()
        await texts(page, '.target mark').toEqual(['latency'])
        expect(await isInSight(page.locator('.target mark'))).toBe(true)
      })

      test('streams a session that another process is writing, in each view', async () => {
        const log = await openStore(newStore())
        const { page } = await visit(log.root)
        await page.getByText('No sessions yet').waitFor()
        const session = log.sessions.create('live')
        for (let turn = 0; turn < 20; turn++) addTurn(session)
        let at = openStep(session)
        await link(page, /live/).click()
        await texts(page, '.heading .badge').toEqual(['running'])
        stream(session, at, ['Once ', '**upon**'])
        await texts(page, '.unfinished :is(.tag, strong)').toEqual(['streaming', 'upon'])
        stream(session, at, [' a time'])
        await texts(page, '.unfinished .markdown').toEqual(['Once upon a time'])
        session.append('assistant/message', { ...at, message: assistantMessage([text('Once upon a time.')]) }, APPEND)
        closeStep(session, at)
        await soon(() => isInSight(page.getByText('Turn 21 completed'))).toBe(true)
        await texts(page, '.unfinished').toEqual([])
        expect(await page.locator('.entry').count()).toBeGreaterThan(20)

        for (const [tab, added] of [
          ['Timeline', '22.1'],
          ['Model’s view', 'Model’s view prompt'],
          ['Events', 'Events prompt'],
        ]) {
          await link(page, tab).click()
          await page.locator('[role=feed] > *, [role=listitem]').first().waitFor()
          addTurn(session, `${tab} prompt`)
          await page.getByText(added).waitFor()
        }
      })
    },
    times({ quick: ['sqlite'], thorough: ['files', 'sqlite', 'postgres'] }),
  )

  test('shows a kill as a crash, and the resumed session after it', async () => {
    const log = await openStore()
    const holder = start('hold-turn', log.root, 's')
    await holder.ready()
    const { page } = await visit(log.root, { session: 's' })
    await texts(page, '.heading .badge, .call b').toEqual(['running', 'wait'])
    await holder.kill()
    await texts(page, '.heading .badge, .tool .tag, .turn-note').toEqual([
      'crashed',
      'TOOL_OUTCOME_UNKNOWN',
      'Turn 1 was interrupted by a crash',
    ])
    // The statistics count a turn once one of its steps has ended.
    expect(await page.locator('.heading').textContent()).not.toContain('0 turns')
    await log.sessions.release(addTurn(await log.sessions.resume('s')))
    await texts(page, '.heading .badge, .turn-note').toEqual([
      'idle',
      'Turn 1 was interrupted by a crash',
      'Turn 2 completed',
    ])
    await soon(() => page.locator('.heading').textContent()).toContain('2 turns')
  })

  test('the transcript has Markdown, images and folds, and marks crashes and compactions', async () => {
    const { page } = await visit(await sample(), { session: 'checkout' })
    await texts(page, '.markdown :is(em, th)').toEqual(['without a limit', 'Lookups for one order', 'Before', 'Now'])
    await texts(page, '.turn-note.error, .replacement .label').toEqual([
      'Turn 2 was interrupted by a crash',
      expect.stringMatching(/^Compaction/),
    ])
    await soon(() => page.getByAltText('p99.png').evaluate((image) => image.naturalWidth)).toBe(240)
    expect(await page.getByText('first suspect').count()).toBe(0)
    for (const kind of ['.reasoning', '.call', '.tool']) await page.locator(`${kind} summary`).first().click()
    await page.getByText('first suspect').waitFor()
    await texts(page, '.arguments pre, .tool pre').toEqual([
      'git log --since=monday --oneline',
      '9f2c1ab Retry the tax lookup\n41d07e3 Update the README',
    ])
  })

  test('the model’s view has each request, and what changed', async () => {
    const { page } = await visit(await sample(), { session: 'checkout' })
    await page.getByRole('link', { name: 'What the model saw' }).nth(7).click()
    await texts(page, '.toolbar h2, .diff :is(del, ins)').toEqual([
      'Turn 4, step 1',
      'Run the tests before you',
      'Do not',
    ])
    expect(await page.getByLabel('Changes').textContent()).toMatch(
      /2 messages added.*13 messages removed.*deploy was removed.*plot was added/s,
    )
    await texts(page, '[aria-label=Tools] b').toEqual(['shell', 'read_file', 'plot'])
    await texts(page, '.entry .label').toEqual(['Context compactnew', 'Usernew'])
    await page.getByLabel('Previous step').click()
    await texts(page, '.toolbar h2, .pane h3').toEqual(['Turn 3, step 2', '13 messages'])
    await page.getByText('commit **9f2c1ab** retries').waitFor()
    await page.reload()
    await texts(page, '.toolbar h2').toEqual(['Turn 3, step 2'])
    expect(await page.getByLabel('System prompt').textContent()).toContain('Run the tests before you deploy.')
  })

  test('the timeline has each step’s times, and its plot leads to the step', async () => {
    const { page } = await visit(await sample(), { session: 'checkout', view: 'timeline' })
    await texts(page, '[data-row="3"] :is(.number, .figure)').toEqual([
      '2.1',
      '5.4 s',
      '580 ms',
      '1.2 s',
      '4.2 s',
      '8.7K',
    ])
    await texts(page, '.remarks .tag').toEqual(['crash', 'compacted'])
    await texts(page, '.plot .about').toEqual(['largest at turn 3, step 2: 14,100 tokens of 32,000 (44%)'])
    await page.locator('.plot svg').click({ position: { x: 60, y: 40 } })
    await texts(page, '.toolbar h2').toEqual(['Turn 1, step 1'])
  })

  test('events are filtered by type, and linked along citations and replacements', async () => {
    const { page } = await visit(await sample(), { session: 'checkout', view: 'events' })
    await page.getByRole('button', { name: 'tool/result' }).click()
    await texts(page, '.event .type').toEqual(Array(6).fill('tool/result'))
    await page.locator('.event .preview').first().click()
    const follow = (name) => page.locator(`dt:text-is("${name}") + dd a`).first().click()
    await follow('Cites')
    await texts(page, '.target .type').toEqual(['tool/call'])
    await follow('Cited by')
    await follow('Replaced by')
    await soon(() => page.locator('.target pre').textContent()).toContain('"op": "replace"')
    await follow('Replaces')
    await soon(() => page.locator('.target pre').textContent()).toContain('timing out since Tuesday')
    await page.goBack()
    await page.locator('dt:text-is("Replaces") + dd a').nth(1).click()
    await follow('Cites')
    await texts(page, '.target .type').toEqual(['assistant/chunk'])
  })

  test('hostile text stays text everywhere, and nothing remote is fetched', async () => {
    const log = await openStore()
    const html = '<img src=x onerror=alert(1)><script>alert(2)</script><style>*{display:none}</style>'
    const remote = 'http://127.0.0.1:9/tracker.png'
    const hostile = `${html}\n\n![remote](${remote}) ![own](/icon.svg) [run](javascript:alert(3)) [near](/api/sessions) [far](https://example.com/)\n\n${'*a '.repeat(3000)}b${' c*'.repeat(3000)}`
    const id = '../"<b>id</b>?&#'
    const session = log.sessions.create(id, { meta: { cwd: `/${html}`, parentSession: html } })
    const svg = await log.blobs.put(id, Buffer.from('<svg xmlns="http://www.w3.org/2000/svg" onload="alert(4)"/>'))
    const files = [
      { type: 'ai-sdk/file', part: { mediaType: 'image/svg+xml', filename: html, data: svg } },
      { type: 'ai-sdk/file', part: { mediaType: 'image/png', data: { type: 'url', url: remote } } },
      {
        type: 'openai-agents/input_image',
        part: { image: { $base64: await log.blobs.put(id, chart()), prefix: 'data:image/png;base64,' } },
      },
    ]
    const answers = [
      [
        text(hostile),
        { type: 'reasoning', text: hostile },
        { type: 'tool-call', id: 'c', name: html, arguments: html },
      ],
      [text('done')],
    ]
    const tools = { [html]: { description: html, execute: () => hostile } }
    await log.recorder(session).run({
      prompt: [text(hostile), ...files],
      config: CONFIG,
      system: hostile,
      tools,
      model: () => ({ content: answers.shift() }),
    })
    session.append(html, { html }, { ignorable: true })
    log.titles.rename(session, html)
    await log.sessions.release(session)

    const { page, web } = await visit(log.root)
    for (const query of [
      {},
      { q: 'onerror' },
      ...['model', 'timeline', 'events', ''].map((view) => ({ session: id, view })),
    ]) {
      await page.goto(web.at(query))
      await page.locator('[role=feed] > *, [role=listitem], .hit').first().waitFor()
      await page.locator('summary').evaluateAll((all) => all.forEach((each) => each.parentElement.open || each.click()))
      await soon(() => page.locator('main').textContent()).toContain('<img src=x onerror=alert(1)>')
      expect(
        await page
          .locator('main :is(script, style, img:not([src^="blob:"]), a[href^="javascript"], a[href^="/api"])')
          .count(),
      ).toBe(0)
    }
    await soon(() => page.locator('main img').evaluateAll((all) => all.map((image) => image.naturalWidth))).toEqual([
      240,
    ])
    await texts(page, '.file').toEqual([
      `${html}, image/svg+xmlSave`,
      `Not fetched: ${remote}`,
      ...Array(2).fill(['Not fetched: remote', 'Not fetched: own']).flat(),
    ])
    expect(await link(page, 'far').getAttribute('rel')).toContain('noreferrer')
    const [saved] = await Promise.all([
      page.waitForEvent('download'),
      page.getByRole('button', { name: 'Save' }).click(),
    ])
    expect(readFileSync(await saved.path(), 'utf8')).toContain('<svg')
  })

  test('a long transcript scrolls both ways with few messages in the page, and none out of order', async () => {
    const root = scratch()
    putFile(logPath(root, 's', 'none'), plainLog('s', turns(400).flat()))
    const { page } = await visit(root, { session: 's' })
    const scrollTo = async (direction, last) => {
      const step = () =>
        page
          .locator('.scroller')
          .evaluate((scroller, by) => (scroller.scrollBy(0, by), scroller.textContent), direction * 3000)
      await expect.poll(step, { interval: 10, timeout: 60_000 }).toContain(last)
      const seqs = await page.locator('.user').evaluateAll((all) => all.map((each) => Number(each.dataset.seq)))
      expect(seqs).toEqual(seqs.map((_, index) => seqs[0] + index * 9))
      expect(seqs.length).toBeLessThan(130)
    }
    await scrollTo(1, 'Turn 400 completed')
    await scrollTo(-1, 'Turn 1 completed')
    await page.keyboard.press('End')
    await soon(() => isInSight(page.getByText('Turn 400 completed'))).toBe(true)

    await page.getByLabel('Position in the log').fill('1802')
    const middle = page.getByText('prompt 201', { exact: true })
    await soon(() => isInSight(middle)).toBe(true)
    const first = () => page.locator('.entry').first().getAttribute('data-seq')
    const [before, { y }] = [await first(), await middle.boundingBox()]
    const moved = await page
      .locator('.scroller')
      .evaluate((scroller) => scroller.scrollTop - (scroller.scrollTop = 500))
    await soon(first).not.toBe(before)
    expect((await middle.boundingBox()).y).toBeCloseTo(y + moved, -1)
  })

  test('a long list and a long timeline render only the rows in sight', async () => {
    const root = scratch()
    for (let number = 0; number < 400; number++)
      putFile(logPath(root, `s${number}`, 'none'), plainLog(`s${number}`, [], { createdAt: number }))
    putFile(logPath(root, 'long', 'none'), plainLog('long', [...batches({ turns: 40, compactEvery: 20 })].flat()))
    const { page } = await visit(root)
    await texts(page, 'h1, progress').toEqual(['401 sessions'])
    const oldest = page.getByText('s0', { exact: true })
    await soon(async () => (await page.keyboard.press('End'), (await oldest.count()) > 0 && isInSight(oldest))).toBe(
      true,
    )
    expect(await page.getByRole('listitem').count()).toBeLessThan(50)
    for (const key of ['Home', 'Enter']) await page.keyboard.press(key)
    await link(page, 'Timeline').click()
    await page.locator('.step-row .number').first().waitFor()
    await soon(async () => (await page.keyboard.press('End'), page.locator('.number').last().textContent())).toMatch(
      /^40\./,
    )
    expect(await page.getByRole('listitem').count()).toBeLessThan(50)
  })

  test('a huge result comes in pieces, and a search still reaches its far end', async () => {
    const log = await openStore()
    const session = log.sessions.create('s')
    const at = openStep(session)
    session.append('user/message', userMessage('read it'), APPEND)
    session.append('tool/call', { ...at, callId: 'c', name: 'read', arguments: '{}' })
    session.append(
      'tool/result',
      { ...at, message: resultMessage('c', `${'a line of hay\n'.repeat(100_000)}needle`) },
      APPEND,
    )
    await log.sessions.release(session)
    const { page, web } = await visit(log.root, { session: 's' })
    await page.locator('.tool summary').click()
    await page.getByRole('button', { name: 'Show all (1,380,006 more characters)' }).click()
    await page.getByRole('button', { name: 'Show more (1,300,006 characters left)' }).waitFor()
    await page.goto(web.at({ q: 'needle' }))
    await page.locator('.hit').click()
    await soon(() => isInSight(page.locator('.target mark'))).toBe(true)
  })

  test('the keyboard alone gets everywhere', async () => {
    const { page } = await visit(await sample())
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key)
    }
    await texts(page, '.session-row .id').toHaveLength(4)
    await press('j', 'ArrowLeft')
    await texts(page, '.session-row .id').toHaveLength(2)
    await press('Enter')
    await page.locator('.entry').first().waitFor()
    await press('j', 'j', 'Enter')
    await page.getByText('first suspect').waitFor()
    await press('2')
    await texts(page, '.toolbar h2').toEqual(['The next request'])
    await press('[', '[', '[', ']')
    await texts(page, '.toolbar h2').toEqual(['Turn 4, step 1'])
    await press('3', '4')
    await texts(page, '.tabs [aria-current]').toEqual(['Events'])
    await press('?')
    await page.getByRole('dialog').waitFor()
    await press('Escape', 'u', '/')
    await page.keyboard.type('世界\n')
    await texts(page, '.hit mark').toEqual(['世界'])
    await press('j', 'Enter')
    await texts(page, 'h1').toEqual(['Say hello in Chinese.'])
  })

  test('it follows the system’s theme until told otherwise, and fits a narrow window', async () => {
    const { page, web } = await visit(
      await sample(),
      {},
      { colorScheme: 'dark', viewport: { width: 360, height: 700 } },
    )
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor)
    expect(await background()).toBe('rgb(21, 23, 28)')
    await page.getByLabel('Light or dark').click()
    for (const query of [
      {},
      { q: 'deploy' },
      ...['', 'model', 'timeline', 'events'].map((view) => ({ session: 'checkout', view })),
    ]) {
      await page.goto(web.at(query))
      await page.locator('[role=feed] > *, [role=listitem], .hit').first().waitFor()
      const overflow = await page
        .locator('html, .scroller')
        .evaluateAll((all) => Math.max(...all.map((each) => each.scrollWidth - each.clientWidth)))
      expect([query, overflow, await background()]).toEqual([query, 0, 'rgb(255, 255, 255)'])
    }
  })

  test('says what is wrong: no token, no such session, damage, no match, no server', async () => {
    const root = await sample()
    putFile(logPath(root, 'broken', 'none'), `${plainLog('broken', turns(1)[0]).replace('"seq":1,', '"seq":7,')}`)
    const { page, web } = await visit(root, { session: 'absent' })
    expect(page.url()).toBe(`${web.origin}/?session=absent`)
    await texts(page, '[role=alert] h2').toEqual(['Not found'])
    await page.goto(`${web.origin}/?q=zebra`)
    await texts(page, '.state h2, .note').toEqual(['1 damaged session could not be searched.', 'Nothing matches'])
    await link(page, '1 damaged session').click()
    await link(page, /events are missing/).click()
    await soon(() => page.getByRole('alert').textContent()).toMatch(
      /cannot be opened.*line 3.*turnlog doctor --store \//,
    )

    const stranger = await browser.newPage()
    onTestFinished(() => stranger.close())
    await stranger.goto(`${web.origin}/?session=checkout`)
    await texts(stranger, '[role=alert] h2, .entry').toEqual(['This page needs its token'])

    await page.goto(`${web.origin}/?session=greeting`)
    await page.getByText('你好').waitFor()
    await web.stop()
    await soon(() => page.getByRole('alert').first().textContent()).toContain('The server does not answer')
    await page.getByText('你好').waitFor()
  })
})
