import { constants } from 'node:buffer'
import { appendFileSync, statSync } from 'node:fs'
import { expect, test } from 'vitest'
import { isThorough } from '../support/effort.js'
import { addTurn, turns } from '../support/events.js'
import { plainLog } from '../support/files.js'
import { logPath, openStore, putFile } from '../support/stores.js'

test.runIf(isThorough)('a plain log longer than the longest string resumes', async () => {
  const log = await openStore()
  const path = putFile(logPath(log.root, 's', 'none'), plainLog('s', turns(1)[0]))
  const filler = 'x'.repeat(4 << 20)
  let seq = 9
  while (statSync(path).size <= constants.MAX_STRING_LENGTH) {
    appendFileSync(path, `{"type":"hook/result","seq":${seq++},"time":0,"data":{"output":"${filler}"}}\n`)
  }
  const session = addTurn(await log.sessions.resume('s'))
  await log.sessions.release(session)
  expect([session.firstLiveSeq, session.deriveMessages().length]).toEqual([seq, 4])
  expect((await log.persistence.readFrom('s', seq - 1)).events).toHaveLength(11)
})
