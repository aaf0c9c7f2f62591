// The messages of Anthropic's Messages API. Its system prompt is handled here as a message with the role `system`.
import { quote, refuse } from '../events/errors.ts'
import { type Fields, fieldsOf, isName, isObject, jsonIn } from '../events/json.ts'
import { fileAt, type PlainFile } from './stored-file.ts'
import { contentAt, nameAt, textAt } from './checks.ts'
import {
  asContent,
  leftOut,
  type Note,
  notSent,
  type PlainMessage,
  type PlainPart,
  type ProviderFormat,
} from './plain-message.ts'

function fileOf({ type, source, title }: Fields): PlainFile | undefined {
  if (type !== 'image' && type !== 'document') return undefined
  const { type: kind, media_type: given, data, url } = fieldsOf(source)
  const mediaType = isName(given) ? given : type === 'image' ? 'image/*' : 'application/pdf'
  const isInline = kind === 'base64' || kind === 'text'
  const content = isInline
    ? { mediaType, bytes: Buffer.from(textAt("a source's data", data), kind === 'text' ? 'utf8' : 'base64') }
    : fileAt(url, mediaType)
  return content && { ...content, filename: isName(title) ? title : undefined }
}

function readBlock(block: Fields, note: Note): PlainPart[] {
  const { type } = block
  if (type === 'text') return [{ type, text: textAt("a block's text", block.text) }]
  if (type === 'thinking')
    return [{ type: 'reasoning', text: textAt("a block's thinking", block.thinking), signature: block.signature }]
  if (type === 'tool_use') {
    const [id, name] = [nameAt("a tool call's id", block.id), nameAt("a tool call's name", block.name)]
    return [{ type: 'tool-call', id, name, arguments: JSON.stringify(block.input ?? {}) }]
  }
  const file = fileOf(block)
  if (!file) note(notSent(`a block of type ${quote(type)}${block.source ? ' with no data or absolute URL' : ''}`))
  return file ? [{ type: 'file', ...file }] : []
}

function read({ role, content }: Fields, note: Note): PlainMessage[] {
  if (role !== 'user' && role !== 'assistant' && role !== 'system')
    refuse(`its role must be user or assistant, not ${quote(role)}`)
  if (content === undefined) refuse('it has no content')
  const partsOf = (blocks: readonly Fields[]): PlainPart[] => blocks.flatMap((block) => readBlock(block, note))
  const blocks = contentAt(content)
  const isResult = ({ type }: Fields): boolean => role === 'user' && type === 'tool_result'
  const results = blocks.filter(isResult).map((result): PlainMessage => ({
    role: 'tool',
    callId: nameAt('tool_use_id', result.tool_use_id),
    isError: result.is_error === true,
    parts: partsOf(contentAt(result.content)),
  }))
  const parts = partsOf(blocks.filter((block) => !isResult(block)))
  return results.length > 0 && parts.length === 0 ? results : [...results, { role, parts }]
}

function writeFile({ mediaType, bytes, url, filename }: PlainFile): Fields | undefined {
  const isText = mediaType.startsWith('text/') && bytes
  const source = bytes
    ? { type: 'base64', media_type: mediaType, data: bytes.toString('base64') }
    : { type: 'url', url }
  if (mediaType.startsWith('image')) return { type: 'image', source }
  if (!isText && mediaType !== 'application/pdf') return undefined
  return {
    type: 'document',
    source: isText ? { type: 'text', media_type: 'text/plain', data: bytes.toString() } : source,
    ...(filename !== undefined && { title: filename }),
  }
}

function writePart(part: PlainPart, role: PlainMessage['role'], note: Note): Fields[] {
  if (part.type === 'text') return [{ ...part }]
  if (part.type === 'tool-call') {
    const input = jsonIn(part.arguments || '{}')
    return [
      {
        type: 'tool_use',
        id: part.id,
        name: part.name,
        input: isObject(input) ? input : { invalid_arguments: part.arguments },
      },
    ]
  }
  if (part.type === 'reasoning') {
    if (!part.signature) note(leftOut('reasoning that Anthropic did not sign'))
    return part.signature ? [{ type: 'thinking', thinking: part.text, signature: part.signature }] : []
  }
  const file = role === 'assistant' ? undefined : writeFile(part)
  if (!file) note(leftOut(role === 'assistant' ? 'a file in an answer' : `a file of type ${quote(part.mediaType)}`))
  return file ? [file] : []
}

/** The results of one answer's calls become one message. */
function write(messages: readonly PlainMessage[], note: Note): Fields[] {
  const written: Fields[] = []
  let results: Fields[] | undefined
  for (const { role, parts, callId, isError } of messages) {
    const content = asContent(parts.flatMap((part) => writePart(part, role, note)))
    if (role !== 'tool') {
      results = undefined
      written.push({ role, content })
      continue
    }
    if (!results) written.push({ role: 'user', content: (results = []) })
    results.push({ type: 'tool_result', tool_use_id: callId, content, ...(isError && { is_error: true }) })
  }
  return written
}

export const anthropic: ProviderFormat = {
  read,
  write,
  takesDocument: (type) => type === 'application/pdf' || type.startsWith('text/'),
}
