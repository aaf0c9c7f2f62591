// The messages of OpenAI's Chat Completions.
import { quote, refuse } from '../events/errors.ts'
import { type Fields, fieldsOf, isName } from '../events/json.ts'
import { fileAt, type PlainFile, urlOf } from './stored-file.ts'
import { contentAt, nameAt, objectsAt, textAt } from './checks.ts'
import {
  asContent,
  leftOut,
  type Note,
  notSent,
  partsOfType,
  type PlainMessage,
  type PlainPart,
  type ProviderFormat,
} from './plain-message.ts'

const AUDIO_TYPES: Readonly<Record<string, string>> = { wav: 'audio/wav', mp3: 'audio/mpeg' }

/** The older `function_call` has no id, and its result names only the function. */
const idOfFunction = (name: unknown): string => `call_${nameAt("a function's name", name)}`

function fileOf({ type, image_url: image, input_audio: audio, file }: Fields): PlainFile | undefined {
  if (type === 'image_url') return fileAt(fieldsOf(image).url ?? image, 'image/*')
  const { data, format } = fieldsOf(audio)
  if (type === 'input_audio')
    return {
      mediaType: AUDIO_TYPES[String(format)] ?? 'audio/*',
      bytes: Buffer.from(textAt('audio data', data), 'base64'),
    }
  const { file_data: inline, filename } = fieldsOf(file)
  if (type !== 'file' || !isName(inline)) return undefined
  const content = fileAt(inline, 'application/pdf') ?? {
    mediaType: 'application/pdf',
    bytes: Buffer.from(inline, 'base64'),
  }
  return { ...content, filename: isName(filename) ? filename : undefined }
}

function readPart(part: Fields, note: Note): PlainPart[] {
  const { type } = part
  if (type === 'text' || type === 'refusal') return [{ type: 'text', text: textAt(`a part's ${type}`, part[type]) }]
  const file = fileOf(part)
  if (!file)
    note(
      notSent(
        `a part of type ${quote(type)}${type === 'file' || type === 'image_url' ? ' with no data or absolute URL' : ''}`,
      ),
    )
  return file ? [{ type: 'file', ...file }] : []
}

function readCall({ id, function: call, custom }: Fields): PlainPart {
  const { name, input, arguments: given = input } = fieldsOf(call ?? custom)
  const text = typeof given === 'string' ? given : JSON.stringify(given ?? {})
  return {
    type: 'tool-call',
    id: nameAt("a tool call's id", id),
    name: nameAt("a tool call's name", name),
    arguments: text,
  }
}

function readAnswer(message: Fields, content: readonly PlainPart[], note: Note): PlainMessage {
  const { refusal, function_call: single, audio, reasoning, reasoning_content: thought = reasoning } = message
  const calls = objectsAt('tool_calls', message.tool_calls ?? [])
  if (single) calls.push({ id: idOfFunction(fieldsOf(single).name), function: single })
  if (audio) note(notSent("an answer's audio"))
  const before: PlainPart[] = isName(thought) ? [{ type: 'reasoning', text: thought }] : []
  const after: PlainPart[] = isName(refusal) ? [{ type: 'text', text: refusal }] : []
  return { role: 'assistant', parts: [...before, ...content, ...after, ...calls.map(readCall)] }
}

function read(message: Fields, note: Note): PlainMessage[] {
  const { role } = message
  if (role !== 'assistant' && message.content === undefined) refuse('it has no content')
  const parts = contentAt(message.content).flatMap((part) => readPart(part, note))
  if (role === 'user') return [{ role, parts }]
  if (role === 'system' || role === 'developer') return [{ role: 'system', parts }]
  if (role === 'assistant') return [readAnswer(message, parts, note)]
  if (role === 'tool') return [{ role, parts, callId: nameAt('tool_call_id', message.tool_call_id) }]
  if (role === 'function') return [{ role: 'tool', parts, callId: idOfFunction(message.name) }]
  return refuse(`its role must be system, developer, user, assistant or tool, not ${quote(role)}`)
}

function writeFile(file: PlainFile): Fields | undefined {
  const { mediaType, bytes, filename } = file
  if (mediaType.startsWith('image')) return { type: 'image_url', image_url: { url: urlOf(file) } }
  const format = Object.keys(AUDIO_TYPES).find((key) => AUDIO_TYPES[key] === mediaType)
  if (bytes && format) return { type: 'input_audio', input_audio: { data: bytes.toString('base64'), format } }
  return bytes && { type: 'file', file: { filename: filename ?? 'file', file_data: urlOf(file) } }
}

function writeOne({ role, parts, callId }: PlainMessage, note: Note): Fields {
  const content = parts.flatMap((part): Fields[] => {
    if (part.type !== 'file') return part.type === 'text' ? [{ ...part }] : []
    const written = role === 'user' ? writeFile(part) : undefined
    if (!written) note(leftOut(role === 'user' ? 'a link to a document' : "a file in an answer or a tool's result"))
    return written ? [written] : []
  })
  if (role === 'tool') return { role, tool_call_id: callId, content: asContent(content) }
  const calls = partsOfType(parts, 'tool-call').map(({ id, name, arguments: text }) => ({
    id,
    type: 'function',
    function: { name, arguments: text },
  }))
  const thought = partsOfType(parts, 'reasoning')
    .map(({ text }) => text)
    .join('\n')
  return {
    role,
    content: content.length === 0 && calls.length > 0 ? null : asContent(content),
    ...(thought && { reasoning_content: thought }),
    ...(calls.length > 0 && { tool_calls: calls }),
  }
}

export const openai: ProviderFormat = {
  read,
  write: (messages, note) => messages.map((each) => writeOne(each, note)),
  takesDocument: (type) => type === 'application/pdf' || Object.values(AUDIO_TYPES).includes(type),
}
