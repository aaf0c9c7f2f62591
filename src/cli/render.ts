// Messages as a person reads them in a terminal. Stored text is always indented, so it cannot pass for a heading.
import { asText, blocksOf } from '../events/content.ts'
import { fieldsOf, itemsOf } from '../events/json.ts'
import type { Message, RequestHeader } from '../events/shapes.ts'
import { describeCall, type Passage, type ToldCall, type ToldMessage } from '../projections/narrator.ts'
import { type Part, partsOf } from '../projections/parts.ts'
import { agentOf, isToolError, remarkOf, sourceNameOf, voiceOf } from '../projections/wording.ts'
import { partitionPoint } from '../session/partition-point.ts'
import { oneLine, print, type Style } from './output.ts'

const STATES = { running: 'running', asked: 'asked for approval', waiting: 'waiting for its result' }

function printIndented(text: string, style?: Style, indent = '  '): void {
  print(`${indent}${text.replace(/\r?\n/g, `\n${indent}`)}`.trimEnd(), style)
}

function lineOf(part: Part): [text: string, style?: Style] {
  switch (part.kind) {
    case 'text':
      return [part.text]
    case 'reasoning':
      return [`(thinking) ${part.text}`, 'dim']
    case 'refusal':
      return [`(refuses) ${part.text}`, 'yellow']
    case 'call':
      return [`→ ${part.name} ${part.text}`, 'cyan']
    case 'provider-call':
      return [`→ ${part.name}, run by the provider: ${part.text}`, 'cyan']
    case 'provider-result':
      return [`← ${part.name}: ${part.text}`, 'dim']
    case 'source':
      return [`[source: ${[...new Set([part.text, part.url ?? part.text])].join(', ')}]`, 'dim']
    case 'file':
      return [`[${['file', part.mediaType, part.name].filter(Boolean).join(' ')}]`, 'dim']
    case 'other':
      return [part.text, 'dim']
  }
}

function outcomeOf(result: ToldMessage, call: ToldCall | undefined): string {
  if (call?.isRefused) return 'refused'
  return [isToolError(result.message) && 'error', remarkOf(result)].filter(Boolean).join(' ')
}

function printOutcome(call: ToldCall): void {
  const { result, state } = call
  if (state) printIndented(`(${STATES[state]})`, 'yellow', '    ')
  if (!result) return
  printIndented(
    oneLine(`← ${outcomeOf(result, call) || 'result'}`),
    isToolError(result.message) ? 'red' : 'dim',
    '    ',
  )
  for (const [text, style] of partsOf(result.message).map(lineOf)) printIndented(text, style, '      ')
}

function printParts(message: unknown, calls: readonly ToldCall[] = []): void {
  let nextCall = 0
  for (const part of partsOf(message)) {
    printIndented(...lineOf(part))
    const call = part.kind === 'call' && calls[nextCall++]
    if (call) printOutcome(call)
  }
  print()
}

function printHeading(message: Message, toolName: string | undefined, remark: string | undefined): void {
  const [voice, name, agent] = [voiceOf(message), sourceNameOf(message), agentOf(message)]
  const speaker = voice === 'tool' ? `tool ${toolName ?? name}` : voice === 'context' ? `context from ${name}` : voice
  print(
    oneLine([speaker, agent, remark && `(${remark})`].filter(Boolean).join(' ')),
    isToolError(message) ? 'red' : 'bold',
  )
}

const QUOTED_CHARACTERS = 60

/** A terminal has no links, so a note about an earlier message quotes its start. */
export function passagePrinter(): (passage: Passage) => void {
  const starts: [seq: number, text: string][] = []
  return (passage) => {
    if (passage.kind === 'message')
      starts.push([
        passage.seq,
        partsOf(passage.message).slice(0, 1).map(lineOf)[0]?.[0].slice(0, QUOTED_CHARACTERS) ?? '',
      ])
    if (passage.kind !== 'note' || passage.about === undefined) return printPassage(passage)
    const start = starts[partitionPoint(starts.length, (index) => starts[index]![0] < passage.about!)]?.[1]
    printPassage(start ? { ...passage, text: `${passage.text} (see "${start}")` } : passage)
  }
}

export function printPassage(passage: Passage): void {
  switch (passage.kind) {
    case 'message': {
      const { message, call, calls } = passage
      printHeading(message, call && describeCall(call), outcomeOf(passage, call))
      return printParts(message, calls)
    }
    case 'replacement':
      printHeading(passage.message, undefined, 'from here on, the model sees this in place of earlier messages')
      return printParts(passage.message)
    case 'unfinished':
      print('assistant (unfinished; the model does not see it)', 'yellow')
      return printParts(passage)
    case 'note':
      if (passage.tone === 'routine') return
      print(oneLine(`-- ${passage.text.replace(/^Turn/, 'turn')}`), passage.tone === 'plain' ? 'dim' : 'yellow')
      return print()
  }
}

/** In a request, each result follows its call, and no two calls have one id. */
export function printRequest(header: RequestHeader | undefined, messages: readonly Message[]): void {
  if (header) printHeader(header)
  const names = new Map<unknown, string>()
  for (const message of messages) {
    for (const { type, id, name, arguments: text } of blocksOf(message))
      if (type === 'tool-call') names.set(id, describeCall({ name: asText(name), arguments: asText(text) }))
    printHeading(message, names.get(fieldsOf(message.source).callId), isToolError(message) ? 'error' : undefined)
    printParts(message)
  }
}

function printHeader({ config, system, tools }: RequestHeader): void {
  print(oneLine(`model ${config.provider}/${config.model}`), 'bold')
  const names = itemsOf(tools).map((tool) => asText(fieldsOf(tool).name))
  if (names.length > 0) printIndented(`tools: ${names.join(', ')}`)
  print()
  if (system === undefined) return
  print('system', 'bold')
  printIndented(asText(system))
  print()
}
