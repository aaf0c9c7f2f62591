// The states of the built-in units, which a database keeps in each session's row.
import type { RowSummary, Summarizer, SummaryFold } from '../contract/summaries.ts'
import type { SessionHeader } from '../events/header.ts'
import { isPlainText, type JsonValue } from '../events/json.ts'
import { isPackedRow } from '../events/packed-rows.ts'
import { type TitleState, titleStateUnit } from './title-unit.ts'
import { Fold } from './fold.ts'
import { lastActivityOf, type Overview, overviewUnit } from './overview-unit.ts'
import { NO_STATS, type SessionStats, type StatsState, statsUnit } from './stats-unit.ts'
import type { ProjectionRows, ProjectionUnit } from './unit.ts'
import { COUNTS, type ModelUsage, usageUnit } from './usage-unit.ts'

export interface SummaryStates {
  readonly overview: Overview
  readonly title: TitleState
  readonly stats: StatsState
  readonly usage: readonly ModelUsage[]
}

const UNITS = { overview: overviewUnit, title: titleStateUnit, stats: statsUnit, usage: usageUnit }
const UNIT_LIST: readonly ProjectionUnit[] = Object.values(UNITS)
const STATS = Object.keys(NO_STATS) as (keyof SessionStats)[]
const VERSION = UNIT_LIST.map(({ stateVersion }) => stateVersion).join('.')

/** Every row has one, so it has no names for what is in it. */
type Packed = [
  version: string,
  overview: [Overview['lastActivity'], Overview['inTurn'], Overview['labels'], isWaiting?: true],
  title: [TitleState['stored'], TitleState['firstPrompt']],
  stats: [number[], StatsState['countedTurn'], StatsState['step'], StatsState['calls']],
  usage: [provider: string, model: string, counts: number[]][],
]

export const isSummaryUnit = ({ key }: ProjectionUnit): boolean => UNIT_LIST.some((unit) => unit.key === key)

function named<Key extends string>(keys: readonly Key[], numbers: readonly number[]): Record<Key, number> {
  const values = {} as Record<Key, number>
  for (let index = 0; index < keys.length; index++) values[keys[index]!] = numbers[index]!
  return values
}

function pack({ overview, title, stats, usage }: SummaryStates): string {
  const packed: Packed = [
    VERSION,
    overview.isWaiting
      ? [overview.lastActivity, overview.inTurn, overview.labels, true]
      : [overview.lastActivity, overview.inTurn, overview.labels],
    [title.stored, title.firstPrompt],
    [STATS.map((key) => stats.stats[key]), stats.countedTurn, stats.step, stats.calls],
    usage.map((each) => [each.provider, each.model, COUNTS.map((key) => each[key])]),
  ]
  return JSON.stringify(packed)
}

/** `undefined` if there is none, or if another release wrote it. */
export function unpack(state: string | undefined): SummaryStates | undefined {
  if (!state?.startsWith(`["${VERSION}",`)) return undefined
  const [
    ,
    [lastActivity, inTurn, labels, isWaiting],
    [stored, firstPrompt],
    [figures, countedTurn, step, calls],
    usage,
  ] = JSON.parse(state) as Packed
  return {
    overview: { lastActivity, inTurn, labels, ...(isWaiting && { isWaiting }) },
    title: { stored, firstPrompt },
    stats: { stats: named(STATS, figures), countedTurn, step, calls },
    usage: usage.map(([provider, model, counts]) => ({ provider, model, ...named(COUNTS, counts) })),
  }
}

/** A unit that failed counts as having seen nothing. */
export function statesIn(stateOf: (key: string) => unknown): SummaryStates {
  const of = <State>(unit: ProjectionUnit<State>): State => (stateOf(unit.key) as State | undefined) ?? unit.init()
  return { overview: of(overviewUnit), title: of(titleStateUnit), stats: of(statsUnit), usage: of(usageUnit) }
}

/** As the rows of a fold that has come to this seq. */
export const rowsOf = (states: SummaryStates, seq: number): ProjectionRows =>
  Object.fromEntries(
    Object.entries(UNITS).map(([name, { key, stateVersion }]) => [
      key,
      { ver: stateVersion, seq, val: states[name as keyof SummaryStates] as unknown as JsonValue },
    ]),
  )

export function rowSummaryOf(header: SessionHeader, states: SummaryStates): RowSummary {
  const { inTurn, labels } = states.overview
  // A log that was written elsewhere may have labels that a database's JSON cannot hold, and that no filter can name.
  const storable = Object.entries(labels).filter((entry) => entry.every(isPlainText))
  const lastActivity = Math.min(lastActivityOf(header, states.overview), Number.MAX_SAFE_INTEGER - 1)
  return { lastActivity, inTurn, labels: Object.fromEntries(storable), state: pack(states) }
}

/** Gives a row whose log cannot be read a place in the order. No release can unpack its state. */
export const damagedSummary = ({ createdAt }: SessionHeader): RowSummary => ({
  lastActivity: createdAt,
  inTurn: false,
  labels: {},
  state: '"damaged"',
})

function foldFrom(header: SessionHeader, states?: SummaryStates): SummaryFold {
  const fold = new Fold(UNIT_LIST, () => {}, states && rowsOf(states, -1))
  return {
    add(record) {
      fold.add(record)
      return !isPackedRow(record) && record.type === 'turn/start'
    },
    result: () =>
      rowSummaryOf(
        header,
        statesIn((key) => fold.stateOf(key)),
      ),
  }
}

export const summarizer: Summarizer = {
  start: (header) => foldFrom(header),
  resume(header, state) {
    const states = unpack(state)
    return states && foldFrom(header, states)
  },
}
