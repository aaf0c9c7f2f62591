import { type Change, diffLines, diffWords, diffWordsWithSpace } from 'diff'
import type { VNode } from 'preact'
import { useMemo } from 'preact/hooks'
import type { RequestSettings, RequestView } from '../../api.ts'
import { counted } from '../format.ts'
import { Fold } from '../parts/fold.tsx'
import { SeqLinks } from './seq-links.tsx'
import { valueText } from './settings.tsx'

const DIFF_MS = 200

const viewOf = ({ value, added, removed }: Pick<Change, 'value' | 'added' | 'removed'>): VNode | string =>
  added ? <ins>{value}</ins> : removed ? <del>{value}</del> : value

/** Lines that took the place of others are compared word by word. If that takes too long, all of the one went and all of the other came. */
function wordChanges(before: string, after: string): (VNode | string)[] {
  const whole = [
    { value: before, added: false, removed: true },
    { value: after, added: true, removed: false },
  ]
  // The first comparison keeps a changed phrase in one piece, but cannot see a change of white space alone.
  const isSpacing = before.replace(/\s/g, '') === after.replace(/\s/g, '')
  return ((isSpacing ? diffWordsWithSpace : diffWords)(before, after, { timeout: DIFF_MS }) ?? whole).map(viewOf)
}

function blocksOf(before: string, after: string): VNode[] {
  const lines = diffLines(`${before}\n`, `${after}\n`, { timeout: DIFF_MS })
  if (!lines) return [<div>{wordChanges(before, after)}</div>]
  return lines.flatMap((change, index) => {
    const next = lines[index + 1]
    if (change.added && lines[index - 1]?.removed) return []
    if (change.removed && next?.added) return <div>{wordChanges(change.value, next.value)}</div>
    return <div>{change.added || change.removed ? viewOf(change) : '⋯'}</div>
  })
}

function Diff({ before, after }: { before: string; after: string }): VNode {
  return <pre class="diff">{useMemo(() => blocksOf(before, after), [before, after])}</pre>
}

const changed = (label: string, before: string, after: string, startsOpen = false): VNode => (
  <Fold label={<span class="label">{label}</span>} startsOpen={startsOpen}>
    <Diff before={before} after={after} />
  </Fold>
)

function settingChanges(before: RequestSettings, after: RequestSettings): (VNode | string)[] {
  const found: (VNode | string)[] = []
  for (const name of new Set([...Object.keys(before.config), ...Object.keys(after.config)])) {
    const [was, is] = [valueText(before.config[name]), valueText(after.config[name])]
    if (was !== is) found.push(`${name}: ${was} → ${is}`)
  }
  if (before.system !== after.system)
    found.push(changed('The system prompt changed', before.system, after.system, true))

  const [had, has] = [before, after].map(
    ({ tools }) => new Map(tools.map((tool) => [tool.name, `${tool.description}\n${tool.parameters}`])),
  )
  for (const name of new Set([...had!.keys(), ...has!.keys()])) {
    const [was, is] = [had!.get(name), has!.get(name)]
    if (was === undefined || is === undefined) found.push(`Tool ${name} was ${is === undefined ? 'removed' : 'added'}`)
    else if (was !== is) found.push(changed(`Tool ${name} changed`, was, is))
  }
  const [oldOrder, newOrder] = [had!, has!].map((tools) =>
    [...tools.keys()].filter((name) => had!.has(name) && has!.has(name)).join(),
  )
  return oldOrder === newOrder ? found : [...found, 'The tools changed their order']
}

export function Changes({ id, request }: { id: string; request: RequestView }): VNode {
  const { number, addedCount, removed, leftOut, settings, earlierSettings } = request
  const found = earlierSettings && settings ? settingChanges(earlierSettings, settings) : []
  return (
    <section aria-label="Changes" class="changes">
      <h3>{number === 1 ? 'The first request' : 'Since the step before'}</h3>
      <ul key={number}>
        <li class={addedCount > 0 ? 'added' : ''}>{counted(addedCount, 'message')} added</li>
        {removed.length > 0 && (
          <li class="removed">
            <Fold label={<span class="label">{counted(removed.length, 'message')} removed</span>}>
              <SeqLinks id={id} seqs={removed} />
            </Fold>
          </li>
        )}
        {leftOut.length > 0 && (
          <li class="changed">
            <Fold label={<span class="label">{counted(leftOut.length, 'message')} of the log not sent</span>}>
              <SeqLinks id={id} seqs={leftOut} />
            </Fold>
          </li>
        )}
        {found.map((change) => (
          <li class="changed">{change}</li>
        ))}
        {found.length === 0 && number > 1 && <li>Same model, system prompt and tools</li>}
      </ul>
    </section>
  )
}
