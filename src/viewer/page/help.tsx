import type { VNode } from 'preact'
import { useRef } from 'preact/hooks'
import { useKeys } from './hooks.ts'

const KEYS: readonly [keys: string[], action: string][] = [
  [['/'], 'Search'],
  [['j', 'k'], 'Next and previous row or message'],
  [['Enter'], 'Open it, or unfold it'],
  [['←', '→'], 'Fold and unfold a session’s children'],
  [['Home', 'End'], 'The start and the end'],
  [['1', '2', '3', '4'], 'Transcript, model’s view, timeline, events'],
  [['[', ']'], 'Previous and next step of the model’s view'],
  [['u'], 'All sessions'],
  [['t'], 'Light or dark'],
]

export function Help(): VNode {
  const dialog = useRef<HTMLDialogElement>(null)
  const show = (): void => dialog.current!.showModal()
  useKeys({ '?': show })
  return (
    <>
      <button class="icon" aria-label="Keys" title="Keys" onClick={show}>
        ?
      </button>
      <dialog ref={dialog} aria-label="Keys">
        <h2>Keys</h2>
        <dl>
          {KEYS.map(([keys, action]) => (
            <>
              <dt>
                {keys.map((key) => (
                  <kbd>{key}</kbd>
                ))}
              </dt>
              <dd>{action}</dd>
            </>
          ))}
        </dl>
        <button onClick={() => dialog.current!.close()}>Close</button>
      </dialog>
    </>
  )
}
