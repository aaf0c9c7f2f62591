// Stands in for a kill at any moment: a copy of a log's first events, in a store of its own.
import { openStore } from './stores.js'

/**
 * Runs work that records session "s". Gives its events, and each length that a crash could have left of them: those at a
 * flush, and those at which the batch timer could have fired.
 */
export async function crashPointsOf(log, work) {
  const lengths = new Set()
  const stops = [
    log.sessions.on('session/flush', (session) => void queueMicrotask(() => lengths.add(session.seq))),
    log.sessions.on('session/event', (session) => void setImmediate(() => lengths.add(session.seq))),
  ]
  await work()
  for (const stop of stops) stop()
  const { events } = await log.persistence.readFrom('s', 0)
  const isInTurn = (length) =>
    events.slice(0, length).findLast(({ type }) => type.startsWith('turn/'))?.type === 'turn/start'
  return { events, lengths: [...lengths].filter(isInTurn).toSorted((a, b) => a - b) }
}

export async function storeWith(events, location = 'sqlite::memory:') {
  const log = await openStore(location, { writeBatchMaxDelayMs: 1 })
  await log.persistence.create({ version: 0, id: 's', createdAt: 1 })
  await log.persistence.append('s', events)
  await log.sessions.core.pool.settle('s')
  return log
}

export const startedIn = (events) => events.flatMap(({ type, data }) => (type === 'tool/call' ? [data.callId] : []))

export const answeredIn = (events) =>
  events.flatMap(({ type, data }) => (type === 'tool/result' && !data.error ? [data.message.source.callId] : []))
