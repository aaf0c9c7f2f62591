// What the stores are known to hold, and the checks of each quiet point against it.
import { expect } from 'vitest'
import { canExplain } from './orders.js'
import { unexpectedFailures, wasInterrupted } from './refusals.js'

const modelOf = (sessions) =>
  Object.fromEntries(Object.entries(sessions).map(([key, { cwd, words }]) => [key, { cwd, words }]))

export class Ledger {
  /** As they were at the last quiet point, under `store/id`. */
  sessions = {}
  #sentAt = new Map()
  #turns = new Map()
  /** Words that may lie in a store with no session that has them, though no deletion has failed. */
  #strays = new Set()

  /** Checks that the calls since the last quiet point lead to these sessions, and goes on from them. */
  advance(calls, sessions) {
    expect(calls.flatMap(unexpectedFailures), 'failures that the docs do not allow').toEqual([])
    const turns = calls.filter(({ kind }) => kind === 'turn')
    for (const turn of turns) {
      this.#sentAt.set(turn.word, turn.sentAt)
      this.#turns.set(turn.word, turn)
    }
    const [before, after] = [modelOf(this.sessions), modelOf(sessions)]
    if (!canExplain(calls, this.#sentAt, before, after))
      expect.fail(`no order of the calls leads from\n${JSON.stringify(before)}\nto\n${JSON.stringify(after)}`)
    for (const [key, session] of Object.entries(sessions)) this.#checkEvents(key, session)
    this.sessions = sessions

    // A turn that was cut off may have left a blob or half a file, and no session whose deletion would take them along.
    for (const { id, word, blob } of turns.filter(wasInterrupted))
      if (!sessions[`main/${id}`]?.words.includes(word)) this.#strays.add(word).add(blob)
  }

  /** Goes back to the sessions of a backup. An index that was not restored may keep the words that are lost by that. */
  restore(backedUp, { keepsIndex }) {
    if (keepsIndex) {
      const restored = new Set(this.#wordsIn('main', backedUp))
      for (const word of this.#wordsIn('main')) if (!restored.has(word)) this.#strays.add(word)
    }
    const of = (store, sessions) => Object.entries(sessions).filter(([key]) => key.startsWith(store))
    this.sessions = Object.fromEntries([...of('main', backedUp), ...of('copy', this.sessions)])
  }

  /** `traces` has the places of each word that the store holds anywhere. */
  checkTraces(store, traces) {
    const held = new Set(this.#wordsIn(store).flatMap((word) => [word, this.#turns.get(word).blob ?? word]))
    expect(
      [...held].filter((word) => !traces.has(word)),
      `words in ${store} that the scan missed`,
    ).toEqual([])
    const left = [...traces].filter(([word]) => !held.has(word) && !this.#strays.has(word))
    expect(left, `what ${store} keeps of deleted sessions`).toEqual([])
  }

  /** The ids of the sessions that a search for the word must find. */
  holdersOf(store, word) {
    const holds = ([key, { words }]) => key.startsWith(store) && words.includes(word)
    return Object.entries(this.sessions)
      .filter(holds)
      .map(([key]) => key.split('/')[1])
      .toSorted()
  }

  #wordsIn(store, sessions = this.sessions) {
    return Object.entries(sessions).flatMap(([key, { words }]) => (key.startsWith(store) ? words : []))
  }

  /** The model knows a turn only by its word, so this compares the events themselves. */
  #checkEvents(key, { createdAt, seedLength, words, digests, lostBlobs }) {
    expect(lostBlobs, `blobs that ${key} refers to and the store lacks`).toEqual([])
    // A copy may have been made in the middle of a turn, and from a session that was restored to an earlier state since.
    if (!key.startsWith('main')) return
    const earlier = this.sessions[key]
    if (earlier?.createdAt === createdAt)
      expect(digests.slice(0, earlier.digests.length), `the earlier events of ${key}`).toEqual(earlier.digests)
    for (const word of words) {
      const { from, digests: recorded } = this.#turns.get(word).result ?? {}
      if (recorded && from >= seedLength)
        expect(digests.slice(from, from + recorded.length), `the events of ${word} in ${key}`).toEqual(recorded)
    }
  }
}
