// Messages as a person reads them in a terminal. Stored text is always indented, so it cannot pass for a heading.
import { asText, blocksOf } from '../events/content.ts'
import { type Fields, fieldsOf, itemsOf } from '../events/json.ts'
import type { Message, RequestHeader } from '../events/shapes.ts'
import type { TranscriptEntry } from '../projections/transcript.ts'
import { describeEnd, describeRewind, isToolError, SourceNames, voiceOf } from '../projections/wording.ts'
import { oneLine, print, type Style } from './output.ts'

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

export class Renderer {
  readonly #names = new SourceNames()

  message(message: Message, note = ''): void {
    const isError = isToolError(message)
    const remark = note || (isError ? 'error' : '')
    print(oneLine(this.#speaker(message) + (remark && ` (${remark})`)), isError ? 'red' : 'bold')
    blocksOf(message).forEach(printBlock)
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
      case 'rewind':
        print(`-- ${describeRewind(entry.from)}`, 'yellow')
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

  #speaker(message: Message): string {
    const [voice, name] = [voiceOf(message), this.#names.of(message)]
    return voice === 'tool' ? `tool ${name}` : voice === 'context' ? `context from ${name}` : voice
  }
}
