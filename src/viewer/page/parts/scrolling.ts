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

/** Scrolls what has the focus, or else the view's list, so that the keys work after a tab or a link was clicked. */
export function scrollByScreens(screens: number): void {
  const scroller = document.activeElement?.closest('.scroller, aside') ?? document.querySelector('.scroller')
  scroller?.scrollBy(0, screens * scroller.clientHeight * 0.85)
}

/** Gives a list the keys, unless the reader is using a field or a slider. */
export function takeFocus(scroller: HTMLElement): void {
  if (document.activeElement?.matches('body, .tabs a')) scroller.focus({ preventScroll: true })
}

/** The first of some elements that is in sight, and how many of its pixels are above the top. */
export function firstInSight(scroller: Element, elements: readonly Element[]): { index: number; offset: number } {
  const top = topOf(scroller)
  const index = elements.findIndex((element) => element.getBoundingClientRect().bottom > top + 1)
  return { index, offset: index < 0 ? 0 : top - topOf(elements[index]!) }
}

/** The element may be shorter than it was, as when a reload has folded it. */
export function scrollToOffset(scroller: Element, element: Element, offset: number): void {
  scroller.scrollTop += topOf(element) - topOf(scroller) + (offset < element.clientHeight ? offset : 0)
}
