import { useEffect, useLayoutEffect, useState } from 'preact/hooks'

/** Keys that work anywhere but in a field. */
export function useKeys(actions: Readonly<Record<string, () => unknown>>): void {
  useLayoutEffect(() => {
    const listener = (event: KeyboardEvent): void => {
      const isTyping = (event.target as Element).matches('input:not([type=range]), select')
      const isSliding = (event.target as Element).matches('input') && /^(Arrow|Home|End)/.test(event.key)
      if (
        isTyping ||
        isSliding ||
        event.metaKey ||
        (event.ctrlKey && !event.altKey) ||
        document.querySelector('dialog[open]')
      )
        return
      if (!Object.hasOwn(actions, event.key) || (event.altKey && event.key.length > 1)) return
      event.preventDefault()
      actions[event.key]!()
    }
    addEventListener('keydown', listener)
    return () => removeEventListener('keydown', listener)
  })
}

export function useTitle(title: string): void {
  useEffect(() => void (document.title = `${title} · turnlog`), [title])
}

/** The time, which moves on every so often. With no pause it stands still. */
export function useNow(pauseMs: number | undefined): number {
  const [now, setNow] = useState(Date.now)
  useEffect(() => {
    const timer = pauseMs && setInterval(() => document.hidden || setNow(Date.now()), pauseMs)
    return () => clearInterval(timer)
  }, [pauseMs])
  return now
}

/** At the width at which the styles change. */
export function useIsNarrow(): boolean {
  const [query] = useState(() => matchMedia('(width < 800px)'))
  const [isNarrow, setNarrow] = useState(query.matches)
  useEffect(() => {
    const update = (): void => setNarrow(query.matches)
    query.addEventListener('change', update)
    return () => query.removeEventListener('change', update)
  }, [])
  return isNarrow
}

/** The size of an element, which is 0 by 0 until it is laid out. */
export function useSize(element: { readonly current: Element | null }): { width: number; height: number } {
  const [size, setSize] = useState({ width: 0, height: 0 })
  useLayoutEffect(() => {
    const measure = (): void =>
      setSize({ width: element.current?.clientWidth ?? 0, height: element.current?.clientHeight ?? 0 })
    const observer = new ResizeObserver(measure)
    observer.observe(element.current!)
    measure()
    return () => observer.disconnect()
  }, [])
  return size
}
