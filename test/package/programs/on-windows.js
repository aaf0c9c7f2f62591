// Recording, crashes, locks and maintenance, for Node on Windows. It prints a line for each check that passes.
import assert from 'node:assert/strict'
import { fork } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { diagnose, eraseText, moveSession, open, removeSessions, repairSession, vacuum } from 'turnlog'
import { backendContract } from 'turnlog/testing'

const config = { provider: 'p', model: 'm' }
const newFolder = () => fs.mkdtempSync(join(tmpdir(), 'turnlog-'))
const newDatabase = () => `sqlite:${join(newFolder(), 'sessions.db')}`
const callsTool = () => ({ content: [{ type: 'tool-call', id: 'c1', name: 'wait', arguments: '{}' }] })

async function say(log, id, prompt, more) {
  const session = await log.sessions.acquire(id)
  await log.recorder(session).run({ prompt, config, model: () => 'ok', ...more })
  await log.sessions.release(session)
}

async function survivesAKill(location) {
  const child = fork(import.meta.filename, [location], { stdio: ['ignore', 'ignore', 'ignore', 'ipc'] })
  await once(child, 'message')
  const log = await open(location, { lockWaitMs: 0, onWarning() {} })
  await assert.rejects(log.sessions.resume('s'), { name: 'SessionLockedError' })
  child.kill('SIGKILL')
  await once(child, 'exit')
  const session = await log.sessions.acquire('s', { lockWaitMs: 5000 })
  assert.match(JSON.stringify(session.events), /TOOL_OUTCOME_UNKNOWN/)
  await log.sessions.release(session)
  assert.equal((await log.query.searchSessions({ query: 'secret' })).items.length, 1)
  assert.deepEqual((await eraseText(log, 's', 'a secret')).problems, [])
  assert.equal((await log.query.searchSessions({ query: 'secret' })).items.length, 0)
  await moveSession(log, 's', 'C:\\work')
  assert.deepEqual((await vacuum(log)).problems, [])
  await say(log, 's', 'Go on.')
  assert.deepEqual((await removeSessions(log, ['s'])).removed, ['s'])
  await log.close()
}

async function mendsLogs() {
  const root = newFolder()
  const log = await open(root, { compression: 'none', onWarning() {} })
  const path = join(root, '_no-cwd', 'Chat', 'session.jsonl')
  await say(log, 'Chat', 'One.')
  fs.appendFileSync(path, '{"type":"turn/st')
  await say(log, 'Chat', 'Two.')
  fs.writeFileSync(path, fs.readFileSync(path, 'utf8').replace('{"type":"step/end"', '{"type:"step/end"'))
  await repairSession(log, 'Chat', { force: true })
  assert.deepEqual(
    (await diagnose(log)).faults.filter(({ kind }) => kind === 'damaged'),
    [],
  )
  await assert.rejects(say(log, 'chat', 'Hello.'), /differs only by case/)
  await assert.rejects(say(log, 'nul', 'Hello.'), /cannot name a folder on Windows/)
  await say(log, 'Chat', 'Three.')
  await log.close()
}

const [location] = process.argv.slice(2)
if (location) {
  const execute = () => new Promise(() => (process.send('waiting'), setInterval(() => {}, 1000)))
  await say(await open(location), 's', 'Keep a secret.', { model: callsTool, tools: { wait: { execute } } })
}

const checks = [{ name: 'a torn log, repair and names', run: mendsLogs }]
for (const newStore of [newFolder, newDatabase])
  checks.push(
    { name: 'a kill, then maintenance', run: () => survivesAKill(newStore()) },
    ...backendContract(() => {
      const store = newStore()
      return () => store
    }),
  )
for (const { name, run } of checks)
  await run().then(
    () => console.log(`ok ${process.platform}: ${name}`),
    (error) => console.log(`FAILED ${name}: ${error.stack}`),
  )
console.log('done')
