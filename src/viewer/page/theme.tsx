import type { VNode } from 'preact'
import { useKeys } from './hooks.ts'

const THEME = 'turnlog.theme'
const { style } = document.documentElement
style.colorScheme = localStorage.getItem(THEME) ?? ''

/** Going back to the system's theme forgets the choice, so that the page follows the system again. */
function toggle(): void {
  const opposite = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark'
  style.colorScheme = style.colorScheme === opposite ? '' : opposite
  localStorage.setItem(THEME, style.colorScheme)
}

export function ThemeButton(): VNode {
  useKeys({ t: toggle })
  return (
    <button class="icon" aria-label="Light or dark" title="Light or dark" onClick={toggle}>
      <span class="half-moon" />
    </button>
  )
}
