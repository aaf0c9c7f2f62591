import type { ComponentChildren, VNode } from 'preact'
import { useState } from 'preact/hooks'

interface FoldProps {
  readonly label: ComponentChildren
  /** Shown beside the label while it is folded. */
  readonly preview?: string
  readonly kind?: string
  readonly startsOpen?: boolean
  readonly children: ComponentChildren
}

/** What is folded away is not rendered. */
export function Fold({ label, preview, kind = '', startsOpen = false, children }: FoldProps): VNode {
  const [isOpen, setOpen] = useState(startsOpen)
  const toggle = (event: Event): void => {
    if ((event.target as Element).closest('a')) return
    event.preventDefault()
    setOpen(!isOpen)
  }
  return (
    <details class={`fold ${kind}`} open={isOpen}>
      <summary onClick={toggle}>
        {label}
        <span class="preview">{isOpen ? '' : preview}</span>
      </summary>
      {isOpen && <div class="unfolded">{children}</div>}
    </details>
  )
}
