export const topOf = (element: Element): number => element.getBoundingClientRect().top

export const pixelsBelow = ({ scrollHeight, scrollTop, clientHeight }: Element): number =>
  scrollHeight - scrollTop - clientHeight

export const isAtBottom = (element: Element, slack = 0): boolean => pixelsBelow(element) < 8 + slack

/** How long a target may take to load the rest of itself. */
const SETTLE_MS = 5000

/** Scrolls to an element, or to a word that is marked in it, and again as it grows, until the reader takes over. */
export function keepInSight(scroller: Element, target: Element): void {
  const show = (): void => {
    scroller.scrollTop += topOf(target.querySelector('mark') ?? target) - topOf(scroller) - scroller.clientHeight / 4
  }
  show()
  const observer = new ResizeObserver(show)
  const signal = AbortSignal.timeout(SETTLE_MS)
  const stop = (): void => observer.disconnect()
  observer.observe(target)
  signal.addEventListener('abort', stop)
  for (const type of ['wheel', 'pointerdown', 'keydown']) addEventListener(type, stop, { signal, passive: true })
}
