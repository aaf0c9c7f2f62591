// Messages as a person reads them in a terminal. Stored text is always indented, so it cannot pass for a heading.
import { blocksOf } from '../events/content.ts'
import { type Fields, fieldsOf, itemsOf } from '../events/json.ts'
import type { Message, RequestHeader, TurnEndReason } from '../events/shapes.ts'
import type { TranscriptEntry } from '../projections/transcript.ts'
import { oneLine, print, type Style } from './output.ts'

const asText = (value: unknown): string => (typeof value === 'string' ? value : (JSON.stringify(value) ?? ''))

function printIndented(text: string, style?: Style): void {
  print(`  ${text.replace(/\r?\n/g, '\n  ')}`.trimEnd(), style)
}

function printBlock(block: Fields): void {
  if (block.type === 'text') printIndented(asText(block.text))
  else if (block.type === 'reasoning') printIndented(`(thinking) ${asText(block.text)}`, 'dim')
  else if (block.type === 'tool-call') printIndented(`→ ${asText(block.name)} ${asText(block.arguments)}`, 'cyan')
  else if (block.type === 'tool-result') blocksOf(block).forEach(printBlock)
  else if (block.type === 'image') printIndented(`[image ${asText(fieldsOf(block.attachment).mediaType)}]`, 'dim')
  else printIndented(asText(block), 'dim')
}

function describeEnd(reason: TurnEndReason): string {
  if (reason.kind === 'interrupted') return 'was interrupted by a crash'
  if (reason.kind === 'aborted') return 'was cancelled'
  return reason.kind === 'error' ? `failed: ${asText(fieldsOf(reason.error).message)}` : `ended: ${reason.kind}`
}

export class Renderer {
  readonly #toolNames = new Map<unknown, string>()

  message(message: Message, note = ''): void {
    const blocks = blocksOf(message)
    for (const { type, id, name } of blocks) if (type === 'tool-call') this.#toolNames.set(id, asText(name))
    const isError = message.source.kind === 'tool' && blocks[0]?.isError === true
    const remark = note || (isError ? 'error' : '')
    print(oneLine(this.#speaker(message) + (remark && ` (${remark})`)), isError ? 'red' : 'bold')
    blocks.forEach(printBlock)
    print()
  }

  entry(entry: TranscriptEntry): void {
    switch (entry.kind) {
      case 'message':
        return this.message(
          entry.message,
          entry.interrupted ? 'cut short' : entry.errorCode && `error ${entry.errorCode}`,
        )
      case 'replacement':
        return this.message(entry.message, 'from here on, the model sees this in place of earlier messages')
      case 'unfinished':
        print('assistant (unfinished; the model does not see it)', 'yellow')
        blocksOf(entry).forEach(printBlock)
        return print()
      case 'turn-end':
        if (entry.reason.kind === 'completed') return
        print(oneLine(`-- turn ${entry.turn} ${describeEnd(entry.reason)}`), 'yellow')
        return print()
    }
  }

  request({ config, system, tools }: RequestHeader): void {
    print(oneLine(`model ${config.provider}/${config.model}`), 'bold')
    const names = itemsOf(tools).map((tool) => asText(fieldsOf(tool).name))
    if (names.length > 0) printIndented(`tools: ${names.join(', ')}`)
    print()
    if (system === undefined) return
    print('system', 'bold')
    printIndented(asText(system))
    print()
  }

  #speaker({ role, source }: Message): string {
    if (role === 'assistant' || source.kind === 'user') return role
    if (source.kind === 'tool') return `tool ${this.#toolNames.get(source.callId) ?? asText(source.callId)}`
    return `context from ${source.kind === 'plugin' ? asText(source.plugin) : source.kind}`
  }
}
