// The conversations that are timed: the generator's three sizes, and other shapes made from them.
import { createHash } from 'node:crypto'
import { conversation, SIZES } from './workload.mjs'

/** The same conversation with its stream left out. Each message ends a batch. */
function* wholeMessages(events) {
  const seqs = new Map()
  let seq = 0
  for (const event of events) {
    const old = seq++
    if (event.type === 'assistant/chunk') continue
    seqs.set(old, seqs.size)
    if (!event.opts) yield { ...event, flush: false }
    else {
      const { surfaceOp: op, sourceEventSeqs: cited = [] } = event.opts
      const surfaceOp = op === 'append' ? op : { ...op, start: seqs.get(op.start), end: seqs.get(op.end) }
      const sourceEventSeqs = cited.flatMap((each) => seqs.get(each) ?? [])
      yield { ...event, opts: { surfaceOp, ...(sourceEventSeqs.length > 0 && { sourceEventSeqs }) }, flush: true }
    }
  }
}

function* withHugeResult(events) {
  let isFirst = true
  for (const event of events) {
    if (event.type === 'tool/result' && isFirst) {
      const [block] = event.data.message.content[0].content
      const words = block.text.split(' ')
      let state = 1
      const pick = () => words[(state = (state * 48_271) % 2_147_483_647) % words.length]
      while (block.text.length < 20e6) block.text += ` ${Array.from({ length: 10_000 }, pick).join(' ')}`
      isFirst = false
    }
    yield event
  }
}

export const SHAPES = {
  small: (seed) => conversation({ seed, ...SIZES.small }),
  usual: (seed) => conversation({ seed, ...SIZES.usual }),
  large: (seed) => conversation({ seed, ...SIZES.large }),
  /** About 50 events, which is the median of real sessions. */
  tiny: (seed) => wholeMessages(conversation({ seed, turns: 3, maxSteps: 3 })),
  /** About 4,000 events. */
  short: (seed) => conversation({ seed, turns: 2 }),
  messages: (seed) => wholeMessages(conversation({ seed, ...SIZES.usual })),
  uncompacted: (seed) => conversation({ seed, turns: 100 }),
  'uncompacted-large': (seed) => conversation({ seed, turns: 1000 }),
  'huge-result': (seed) => withHugeResult(conversation({ seed, turns: 2 })),
}

const textsOf = (blocks) =>
  blocks.flatMap((block) => block.text ?? block.thinking ?? (block.content ? textsOf(block.content) : []))

/** What the stores must agree on, whatever shape each gives its messages. */
export const digestOf = (messages) =>
  `${messages.length} messages, ${createHash('sha1')
    .update(messages.flatMap(({ content }) => textsOf(content)).join('\0'))
    .digest('hex')
    .slice(0, 12)}`
