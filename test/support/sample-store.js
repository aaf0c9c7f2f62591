// An invented store with a bit of everything, for the viewer's tests and the README's picture.
import { crc32, deflateSync } from 'node:zlib'
import { open, ToolOutput } from '../../dist/index.js'

const CONFIG = { provider: 'example', model: 'example-large' }
const SYSTEM = 'You maintain the checkout service.\nRun the tests before you deploy.\nKeep your answers short.'

/** A PNG of a bar chart. */
export function chart(width = 240, height = 60) {
  const chunk = (type, data) => {
    const body = Buffer.concat([Buffer.from(type), data])
    const bytes = Buffer.concat([Buffer.alloc(4), body, Buffer.alloc(4)])
    bytes.writeUInt32BE(data.length)
    bytes.writeUInt32BE(crc32(body), bytes.length - 4)
    return bytes
  }
  const header = Buffer.from([0, 0, 0, width, 0, 0, 0, height, 8, 0, 0, 0, 0])
  const isBar = (x, y) => x % 20 > 4 && y > (x < 120 ? 6 + (x % 60) / 20 : 46)
  const pixels = Array.from({ length: height }, (_, y) => [
    0,
    ...Array.from({ length: width }, (_, x) => (isBar(x, y) ? 110 : 245)),
  ])
  const chunks = [
    chunk('IHDR', header),
    chunk('IDAT', deflateSync(Buffer.from(pixels.flat()))),
    chunk('IEND', Buffer.alloc(0)),
  ]
  return Buffer.concat([Buffer.from('\x89PNG\r\n\x1a\n', 'latin1'), ...chunks])
}

const call = (name, input, output, milliseconds) => ({ name, input, output, milliseconds })

const TURNS = {
  find: [
    'Checkout has been timing out since Tuesday. Find out why.',
    {
      think: 'A change that landed on Tuesday is the first suspect.',
      say: 'I will start with what changed.',
      call: call(
        'shell',
        { command: 'git log --since=monday --oneline' },
        '9f2c1ab Retry the tax lookup\n41d07e3 Update the README',
        350,
      ),
    },
    {
      call: call(
        'read_file',
        { path: 'src/tax.ts' },
        'export async function taxFor(order) {\n  for (;;) try { return await lookup(order) } catch {}\n}',
        90,
      ),
    },
    {
      think: 'The loop has no limit and no pause.',
      say: 'The cause is in `src/tax.ts`: commit **9f2c1ab** retries the tax lookup *without a limit*.\n\n| Lookups for one order | Before | Now |\n|---|--:|--:|\n| Median | 1 | 1 |\n| Slowest 1% | 1 | 412 |',
    },
  ],
  fix: [
    'Limit it to three tries, and deploy.',
    {
      say: 'I will add the limit, with a pause between tries.',
      call: call('shell', { command: 'git apply limit.patch\nnpm test' }, '128 passed', 4200),
    },
    { say: 'The tests pass. Deploying now.', call: call('deploy', { version: '2.4.1' }) },
  ],
  resume: [
    undefined,
    {
      think: 'Deploying twice would restart the service twice.',
      say: 'The deploy may have gone through, so I will look before I repeat it.',
      call: call('shell', { command: 'curl -s checkout.internal/version' }, '2.4.1', 600),
    },
    { say: '**2.4.1 is live**, so there is no need to deploy again.' },
  ],
  chart: [
    'Is the latency back to normal?',
    { call: call('plot', { metric: 'p99' }, 'chart', 1500) },
    { say: 'Yes. It fell from 9 s to 180 ms.' },
  ],
  review: ['Review the other retry loops.', { say: 'The two others have a limit and a pause.' }],
}

/** `clock.now` stands in for the time, so that the sample has the pace of a real agent. */
async function runTurn(log, session, clock, [prompt, ...steps], settings) {
  let step
  async function* model({ messages }) {
    step = steps.shift()
    const { think = '', say = '', call: { name, input } = {} } = step
    clock.now += 400 + 90 * (messages.length % 5)
    for (const [index, text] of [think, say].entries()) {
      for (const word of text.match(/\s*\S+/g) ?? []) {
        yield { type: index === 0 ? 'reasoning-delta' : 'text-delta', index, text: word }
        clock.now += 35
      }
    }
    if (name)
      yield {
        type: 'tool-call-delta',
        index: 2,
        id: `call_${session.seq}`,
        name,
        argumentsDelta: JSON.stringify(input),
      }
    clock.now += 300
    yield {
      type: 'usage',
      usage: { inputTokens: 900 * messages.length, cacheReadTokens: 2400, outputTokens: say.length + 40 },
    }
  }
  const { promise: crashed, resolve: crash } = withResolvers()
  async function execute() {
    const { output, milliseconds } = step.call
    if (output === undefined) return new Promise(() => crash())
    clock.now += milliseconds
    if (output !== 'chart') return output
    return new ToolOutput([
      { type: 'picture', name: 'p99.png', mediaType: 'image/png', data: await log.blobs.put(session.id, chart()) },
    ])
  }
  const { tools = ['shell', 'read_file', 'deploy'], system = SYSTEM } = settings ?? {}
  const described = tools.map((name) => ({
    name,
    description: `Runs ${name.replace('_', ' ')} in the project.`,
    execute,
  }))
  clock.now += 40_000
  await Promise.race([
    crashed,
    log.recorder(session).run({ prompt, config: CONFIG, system, contextWindow: 32_000, model, tools: described }),
  ])
}

function withResolvers() {
  let resolve
  return { promise: new Promise((done) => (resolve = done)), resolve }
}

export async function writeSampleStore(location) {
  const { now } = Date
  const clock = { now: Date.UTC(2027, 0, 14, 9, 30) }
  Date.now = () => clock.now
  const log = await open(location)
  const { sessions } = log
  try {
    const meta = { cwd: '/srv/checkout' }
    let session = sessions.create('checkout', { meta })
    log.titles.rename(session, 'Checkout times out')
    await runTurn(log, session, clock, TURNS.find)
    const fork = sessions.fork(session, undefined, 'second-try')
    log.titles.rename(fork, 'The fix, tried again')
    await runTurn(log, fork, clock, TURNS.fix)
    const helper = sessions.create('review', { meta: { ...meta, parentSession: 'checkout', origin: 'subagent' } })
    await runTurn(log, helper, clock, TURNS.review)
    await runTurn(log, session, clock, TURNS.fix)
    await sessions.release(session)

    session = await sessions.resume('checkout')
    await runTurn(log, session, clock, TURNS.resume)
    await log.recorder(session).compact({
      budget: 200,
      keep: 20,
      summarize: () => 'An endless retry slowed checkout. The fix is live as 2.4.1.',
    })
    await runTurn(log, session, clock, TURNS.chart, {
      tools: ['shell', 'read_file', 'plot'],
      system: SYSTEM.replace('Run the tests before you deploy.', 'Do not deploy.'),
    })
    clock.now -= 86_400_000
    await runTurn(log, sessions.create('greeting', { meta: { cwd: '/srv/website' } }), clock, [
      'Say hello in Chinese.',
      { say: '你好，世界' },
    ])
  } finally {
    Date.now = now
    await log.close()
  }
  return location
}
