import type { VNode } from 'preact'
import type { SessionRow } from '../../api.ts'
import { type Address, go, hrefOf, type Parameters } from '../address.ts'

const STATES = ['running', 'waiting', 'idle', 'crashed', 'damaged']
const MOST_SUGGESTIONS = 200

/** Any value can be typed. The suggestions are only those of the rows that have been loaded. */
const FIELDS: readonly { name: string; label: string; valuesOf(row: SessionRow): string[] | string | undefined }[] = [
  { name: 'project', label: 'Project', valuesOf: ({ cwd }) => cwd },
  { name: 'tenant', label: 'Tenant', valuesOf: ({ tenant }) => tenant },
  {
    name: 'label',
    label: 'Label=value',
    valuesOf: ({ labels = {} }) => Object.entries(labels).map((entry) => entry.join('=')),
  },
]

export const filterIn = ({ query }: Address): Parameters =>
  Object.fromEntries(['project', 'tenant', 'label', 'state'].map((name) => [name, query.get(name) || undefined]))

export function Filters({ address, sessions }: { address: Address; sessions: readonly SessionRow[] }): VNode {
  const chosen = (name: string): string => address.query.get(name) ?? ''
  const choose = (name: string, value: string): void => go(hrefOf({ ...filterIn(address), [name]: value || undefined }))
  return (
    <div class="filters">
      {FIELDS.map(({ name, label, valuesOf }) => (
        <>
          <input
            key={chosen(name)}
            type="search"
            list={name}
            aria-label={label}
            placeholder={label}
            defaultValue={chosen(name)}
            onChange={(event) => choose(name, event.currentTarget.value)}
          />
          <datalist id={name}>
            {[...new Set(sessions.flatMap((row) => valuesOf(row) ?? []))]
              .slice(0, MOST_SUGGESTIONS)
              .sort()
              .map((value) => (
                <option value={value} />
              ))}
          </datalist>
        </>
      ))}
      <select
        aria-label="All states"
        value={chosen('state')}
        onChange={(event) => choose('state', event.currentTarget.value)}
      >
        {[...new Set(['', ...STATES, chosen('state')])].map((value) => (
          <option value={value}>{value || 'All states'}</option>
        ))}
      </select>
    </div>
  )
}
