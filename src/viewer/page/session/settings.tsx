import type { VNode } from 'preact'
import type { RequestSettings } from '../../api.ts'
import { counted, firstLine } from '../format.ts'
import { Fold } from '../parts/fold.tsx'
import { Verbatim } from '../parts/text.tsx'

export const valueText = (value: unknown): string =>
  typeof value === 'string' ? value : (JSON.stringify(value) ?? 'not set')

/** All of a request but its messages. */
export function Settings({ settings }: { settings: RequestSettings | undefined }): VNode {
  if (!settings) return <p class="note">No model, system prompt or tools have been logged yet.</p>
  const { config, system, tools } = settings
  return (
    <>
      <section aria-label="Model">
        <h3>Model</h3>
        <dl class="config">
          {Object.entries(config).map(([name, value]) => (
            <>
              <dt>{name}</dt>
              <dd>{valueText(value)}</dd>
            </>
          ))}
        </dl>
      </section>
      <section aria-label="System prompt" class="system">
        <h3>System prompt</h3>
        {system ? <Verbatim text={system} isProse /> : <p class="note">None</p>}
      </section>
      <section aria-label="Tools">
        <h3>{counted(tools.length, 'tool')}</h3>
        {tools.map(({ name, description, parameters }) => (
          <Fold label={<b class="label">{name}</b>} preview={firstLine(description)}>
            <Verbatim text={description} isProse />
            <Verbatim text={parameters} />
          </Fold>
        ))}
      </section>
    </>
  )
}
