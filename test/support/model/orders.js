// Looks for an order of concurrent calls in which the model gives their outcomes, and ends where the stores did.
import { isDeepStrictEqual } from 'node:util'
import { effectsOf, IMPOSSIBLE } from './effects.js'

/** A call that ended before another began comes before it. Apart from that, their steps may interleave in any way. */
export function canExplain(calls, sentAt, before, after) {
  const effects = calls.flatMap((call) => effectsOf(call, sentAt).map((effect) => ({ ...effect, call })))
  const keys = [...new Set([before, after].flatMap(Object.keys).concat(effects.flatMap(keysOf)))]
  const tried = new Set()

  // For each effect, `places` has the number of steps taken and what the last one read, or null once it is over.
  function search(sessions, places) {
    const state = JSON.stringify([keys.map((key) => sessions[key]), places])
    if (tried.has(state)) return false
    tried.add(state)
    const mayEnd = (index) => !places[index] || effects[index].ends.includes(places[index].taken)
    if (places.every((_, index) => mayEnd(index)) && keys.every((key) => isDeepStrictEqual(sessions[key], after[key])))
      return true

    return effects.some(({ steps, call }, index) => {
      const isEarlier = (other) => effects[other].call.ended < call.began
      if (!places[index] || places.some((_, other) => isEarlier(other) && !mayEnd(other))) return false
      const { taken, read } = places[index]
      const { key, apply } = steps[taken]
      const session = apply(sessions[key], read)
      if (session === IMPOSSIBLE) return false
      const next = places.map((place, other) => (isEarlier(other) ? null : place))
      next[index] = taken + 1 < steps.length ? { taken: taken + 1, read: session } : null
      return search({ ...sessions, [key]: session }, next)
    })
  }

  return search(
    before,
    effects.map(() => ({ taken: 0 })),
  )
}

const keysOf = ({ steps }) => steps.map(({ key }) => key)
