import { quote, refuse } from '../events/errors.ts'
import type { SessionEvent, SessionEventMap } from '../events/event.ts'
import { isObject, isPlainText } from '../events/json.ts'
import { LABELS_EVENT } from '../events/vocabulary.ts'
import { newEvent } from '../session/new-event.ts'
import type { Session } from '../session/session.ts'
import type { Timeline } from '../session/timeline.ts'

/** A value for each label to set, or `null` for one to remove. */
export type LabelChanges = Readonly<Record<string, string | null>>

/** A change to how a session is listed. It may be appended at any point of a turn. */
export type Edit = { readonly title: string } | { readonly labels: LabelChanges }

export const MOST_LABELS = 32
const LONGEST_KEY = 64
const LONGEST_VALUE = 256

/** A checked copy. */
export function labelChangesOf(given: unknown, fail: (reason: string) => never = refuse): LabelChanges {
  if (!isObject(given)) fail(`labels must be an object of strings, not ${quote(given)}`)
  const entries = Object.entries(given).filter(([, value]) => value !== undefined)
  const isText = (text: unknown, longest: number): boolean =>
    typeof text === 'string' && text.length <= longest && isPlainText(text)
  if (entries.length > MOST_LABELS * 2) fail(`a session can have at most ${MOST_LABELS} labels`)
  for (const [key, value] of entries) {
    if (key === '' || !isText(key, LONGEST_KEY))
      fail(`a label's key must be text of 1 to ${LONGEST_KEY} characters, not ${quote(key)}`)
    if (value !== null && !isText(value, LONGEST_VALUE))
      fail(`label ${quote(key)} must be null or a string of at most ${LONGEST_VALUE} characters, not ${quote(value)}`)
  }
  return Object.fromEntries(entries) as LabelChanges
}

const titleData = (title: string): SessionEventMap['session/title'] => ({
  title,
  messageSeqs: [],
  source: { kind: 'user' },
})

export function appendEdit(session: Session, edit: Edit): void {
  if ('title' in edit) session.append('session/title', titleData(edit.title))
  else session.append(LABELS_EVENT as string, { set: edit.labels }, { ignorable: true })
}

/** For a log that is locked, and has no live session. */
export function addEdit(timeline: Timeline, edit: Edit): void {
  const event =
    'title' in edit
      ? newEvent(timeline.state, 'session/title', titleData(edit.title))
      : newEvent(timeline.state, LABELS_EVENT, { set: edit.labels }, { ignorable: true })
  timeline.addOwn([event as SessionEvent])
}
