import { fork } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import type { Turnlog } from '../open.ts'
import { Narrator } from '../projections/narrator.ts'
import { Watcher } from '../recovery/watcher.ts'
import type { Session } from '../session/session.ts'
import { demoAgent } from './demo-script.ts'
import { oneLine, print, printJson } from './output.ts'
import { printPassage } from './render.ts'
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

/** Resolves once a watcher has found the session, and has finished its turn. */
async function recoverByWatching(log: Turnlog, id: string): Promise<Session> {
  let watcher: Watcher | undefined
  const recovered = new Promise<Session>((resolve, reject) => {
    const recover = async (): Promise<Session> => {
      const session = await log.sessions.resume(id)
      await log.recorder(session).recover(demoAgent(() => 'deployed a second time'))
      return session
    }
    // A store that was given may have interrupted turns of its own, which this agent must leave alone.
    watcher = new Watcher(
      log.sessions.core,
      () => recover().then(resolve, reject),
      {},
      { wants: (_, found) => found === id },
    )
  })
  return recovered.finally(() => watcher?.stop())
}

async function crashAndResume(log: Turnlog, location: string, { json, store, tenant }: CommonFlags): Promise<void> {
  const id = `demo-${randomBytes(4).toString('hex')}`
  const pid = await runAndKill(location, id, tenant)
  const { state } = (await log.sessions.core.reader.read(id)).timeline
  const [recovered, closers] = [state.seq, state.closers()]
  const session = await recoverByWatching(log, id)
  if (json) return printJson({ id, recovered, closers, messages: session.deriveMessages() })

  const part = (heading: string, from: number, to: number): void => {
    print(`${heading}\n`, 'yellow')
    let isShown = false
    // What came before is narrated too, unseen, because it has the calls that later results belong to.
    const narrator = new Narrator((passage) => isShown && printPassage(passage))
    for (const record of session.records(0, from)) narrator.add(record)
    narrator.finish()
    isShown = true
    for (const record of session.records(from, to)) narrator.add(record)
    narrator.finish()
  }
  part(
    `1. An agent (process ${pid}) was killed with SIGKILL inside a tool call. ${recovered} events were recovered:`,
    0,
    recovered,
  )
  part(
    '2. A watcher found the turn, closed it, and told the model what is known of the call:',
    recovered,
    session.firstLiveSeq,
  )
  part('3. The agent went on by itself, and did not deploy twice:', session.firstLiveSeq, session.seq)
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
