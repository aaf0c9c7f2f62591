import { fork } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import type { Turnlog } from '../open.ts'
import { transcript } from '../projections/transcript.ts'
import { DEMO_LEASE_MS, demoAgent } from './demo-script.ts'
import { oneLine, print, printJson } from './output.ts'
import { Renderer } from './render.ts'
import { type CommonFlags, withLocation } from './store.ts'

/** Runs the agent until it is inside a tool call, kills it there, and returns its process id. */
async function runAndKill(store: string, id: string, tenant: string | undefined): Promise<number | undefined> {
  // The location may hold a password, which other users could read in a command line.
  const child = fork(new URL('./demo-agent.js', import.meta.url), tenant === undefined ? [id] : [id, tenant], {
    execArgv: [],
    env: { ...process.env, TURNLOG_STORE: store },
  })
  const exited = once(child, 'exit')
  const died = exited.then(() => [{ failure: 'the demo agent ended before its tool call' }])
  const [{ failure }] = (await Promise.race([once(child, 'message'), died])) as [{ failure?: string }]
  child.kill('SIGKILL')
  await exited
  if (failure) throw new Error(failure)
  return child.pid
}

async function crashAndResume(log: Turnlog, location: string, { json, store, tenant }: CommonFlags): Promise<void> {
  const id = `demo-${randomBytes(4).toString('hex')}`
  const pid = await runAndKill(location, id, tenant)
  const session = await log.sessions.resume(id, { lockWaitMs: DEMO_LEASE_MS * 5 })
  const closers = session.recovery?.closers ?? []
  const recovered = session.firstLiveSeq - closers.length
  await log.recorder(session).run(demoAgent(() => 'deployed a second time'))
  if (json) return printJson({ id, recovered, closers, messages: session.deriveMessages() })

  const renderer = new Renderer()
  const entries = transcript(session)
  const part = (heading: string, from: number, to: number): void => {
    print(`${heading}\n`, 'yellow')
    for (const entry of entries) if (entry.seq >= from && entry.seq < to) renderer.entry(entry)
  }
  part(
    `1. An agent (process ${pid}) was killed with SIGKILL inside a tool call. ${recovered} events were recovered:`,
    0,
    recovered,
  )
  part('2. Resuming closed the turn, and told the model what is known of the call:', recovered, session.firstLiveSeq)
  part('3. The agent went on, with a valid history:', session.firstLiveSeq, session.seq)
  if (store) print(oneLine(`Session ${id} is in ${log.location}. "turnlog show" and "turnlog cat" read it.`))
  else print('This used a temporary store. To keep the session, run "turnlog demo --store ./sessions".')
}

export async function demo(flags: CommonFlags): Promise<void> {
  const temporary = flags.store === undefined ? mkdtempSync(join(tmpdir(), 'turnlog-demo-')) : undefined
  try {
    const store = flags.store ?? temporary!
    await withLocation({ store, tenant: flags.tenant }, (log) => crashAndResume(log, store, flags))
  } finally {
    if (temporary) rmSync(temporary, { recursive: true, force: true })
  }
}
