// Times `turnlog web` from a browser that is already running, as soon as the command has printed its address.
import { readFileSync } from 'node:fs'
import { launchChromium } from '../../test/support/browser.js'
import { startWeb } from '../../test/support/web.js'
import { stopwatch } from './jobs.mjs'

/** Runs in the page. 6,000 pixels a second is a fast flick, kept up for three seconds. */
async function scroll(direction) {
  const scroller = document.querySelector('.scroller')
  const frames = []
  let stalls = 0
  for (let last = await new Promise(requestAnimationFrame); frames.length < 180;) {
    const before = scroller.scrollTop
    scroller.scrollTop += direction * 100
    if (scroller.scrollTop === before) stalls++
    const now = await new Promise(requestAnimationFrame)
    frames.push(now - last)
    last = now
  }
  return { late: frames.filter((time) => time > 25).length + stalls }
}

async function browse(_open, { root, query, direction }) {
  const browser = await launchChromium()
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } })
  const web = await startWeb(root)
  try {
    const elapsed = stopwatch()
    await page.goto(web.at(query), { waitUntil: 'commit' })
    await page.waitForFunction(() => document.querySelector('[role=feed] > *, [role=listitem], .hit'))
    const time = elapsed()
    await page.waitForFunction(() => !document.querySelector('progress'), undefined, { timeout: 0 })
    const whole = elapsed()
    const scrolled = direction && (await page.evaluate(scroll, direction))
    const memory = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${web.pid}/status`, 'utf8'))[1]) / 1024
    return { time, whole, ...scrolled, memory }
  } finally {
    await browser.close()
    await web.stop()
  }
}

export const JOBS = { browse }
