// The model: what each call does to the sessions, given its outcome. A session is `{ cwd, words }`, under `store/id`.
//
// A call has one or more effects, which may happen in any order. An effect is a list of atomic steps, and the numbers
// of steps after which it may end. A step takes a session, and what the step before it read. It returns the session as it
// leaves it, or IMPOSSIBLE.
import { isDeepStrictEqual } from 'node:util'
import { isHalfDone, refusalOf, wasInterrupted } from './refusals.js'
import { IDS } from './schedule.js'

export const IMPOSSIBLE = Symbol('impossible')

const step = (store, id, apply) => ({ key: `${store}/${id}`, apply })
const surely = (...steps) => ({ steps, ends: [steps.length] })
const perhaps = (...steps) => ({ steps, ends: [...steps.keys(), steps.length] })
const when = (condition, session) => (condition ? session : IMPOSSIBLE)

const startsWith = (long, short) => long.cwd === short.cwd && short.words.every((word, at) => long.words[at] === word)
const findsAbsent = (store, id) => step(store, id, (session) => when(!session, session))
const reads = (id, seen) =>
  step('main', id, (session) => when(session && (!seen || isDeepStrictEqual(session, seen)), session))
/** A copy or a live fork may go on from a stored log with which it begins. */
const continues = (store, id) => step(store, id, (session, read) => when(!session || startsWith(read, session), read))

const EFFECTS = {
  turn(call) {
    const { id, cwd, word, result } = call
    const appends = step('main', id, (session = { cwd, words: [] }) =>
      when(!result || isDeepStrictEqual(session, result.seen), { ...session, words: [...session.words, word] }),
    )
    if (result) return [surely(appends)]
    return wasInterrupted(call) ? [perhaps(appends)] : []
  },

  fork(call) {
    const { id, child, result, error } = call
    const steps = [reads(id, result?.seen), continues('main', child)]
    if (result) return [surely(...steps)]
    if (wasInterrupted(call)) return [perhaps(...steps)]
    return refusalOf(error) === 'absent' ? [surely(findsAbsent('main', id))] : []
  },

  forkStored(call) {
    const { id, child, result, error } = call
    const steps = [reads(id, result?.seen), step('main', child, (session, read) => when(!session, read))]
    if (result) return [surely(...steps)]
    // The child is taken back if its parent turns out to have been deleted meanwhile.
    const takesBack = step('main', child, (session, read) => when(isDeepStrictEqual(session, read), undefined))
    if (wasInterrupted(call)) return [perhaps(...steps, takesBack)]
    if (refusalOf(error) !== 'absent') return []
    return [surely(findsAbsent('main', id)), { steps: [...steps, takesBack], ends: [0, 3] }]
  },

  move(call) {
    const { id, cwd, result, error } = call
    const moves = step('main', id, (session) => when(session, { ...session, cwd }))
    if (result) return [surely(moves)]
    if (wasInterrupted(call)) return [perhaps(moves)]
    return refusalOf(error) === 'absent' ? [surely(findsAbsent('main', id))] : []
  },

  remove: (call) => deletions(call, call.ids, () => true),

  prune: (call, sentAt) =>
    deletions(call, IDS, (session) => !session || session.words.every((word) => sentAt.get(word) < call.before)),

  copy(call) {
    const { ids = IDS, result } = call
    const hasAll = (id) => step('copy', id, (session, read) => when(session && startsWith(session, read), session))
    if (wasInterrupted(call)) return ids.map((id) => perhaps(reads(id), continues('copy', id)))
    return [
      ...result.copied.map((id) => surely(reads(id), continues('copy', id))),
      ...result.unchanged.map((id) => surely(reads(id), hasAll(id))),
    ]
  },

  search: () => [],
  vacuum: () => [],
}

function deletions(call, ids, mayGo) {
  const { store, result } = call
  return ids.flatMap((id) => {
    const deletes = step(store, id, (session) => when(mayGo(session), undefined))
    const problem = result?.problems.find(({ sessionId }) => sessionId === id)
    if (result?.removed.includes(id) || (problem && isHalfDone(problem))) return surely(deletes)
    if (refusalOf(problem) === 'absent') return surely(findsAbsent(store, id))
    return !result || refusalOf(problem) === 'lost' ? perhaps(deletes) : []
  })
}

/** `sentAt` has, for each word, a time that is no later than its turn's. */
export const effectsOf = (call, sentAt) => EFFECTS[call.kind](call, sentAt)
