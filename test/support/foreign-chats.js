// Chats as other programs keep them: a sample of each format, and seeded ones.
import fc from 'fast-check'

export const PICTURE = Buffer.from('a picture').toString('base64')
const pictureUrl = `data:image/png;base64,${PICTURE}`
const text = (value, more) => ({ type: 'text', text: value, ...more })

export const SAMPLES = {
  openai: {
    messages: [
      { role: 'system', content: 'Be brief.' },
      {
        role: 'user',
        name: 'ann',
        content: [text('Weather in Oslo?'), { type: 'image_url', image_url: { url: pictureUrl, detail: 'low' } }],
      },
      {
        role: 'assistant',
        content: null,
        reasoning_content: 'Look up Oslo.',
        tool_calls: [
          { id: 'call.1', type: 'function', function: { name: 'weather', arguments: '{ "city": "Oslo" }' } },
        ],
      },
      { role: 'tool', tool_call_id: 'call.1', content: '{"degrees":-3}' },
      { role: 'assistant', content: 'Cold in Oslo.', refusal: null, annotations: [] },
    ],
  },
  anthropic: {
    system: [text('Be brief.', { cache_control: { type: 'ephemeral' } })],
    messages: [
      {
        role: 'user',
        content: [
          text('Weather in Oslo?'),
          { type: 'image', source: { type: 'base64', media_type: 'image/png', data: PICTURE } },
        ],
      },
      {
        role: 'assistant',
        content: [
          { type: 'thinking', thinking: 'Look up Oslo.', signature: 'c2lnbmVk' },
          { type: 'tool_use', id: 'toolu_1', name: 'weather', input: { city: 'Oslo' } },
        ],
      },
      {
        role: 'user',
        content: [{ type: 'tool_result', tool_use_id: 'toolu_1', content: [text('-3 degrees')] }, text('Be quick.')],
      },
      { role: 'assistant', content: [text('Cold in Oslo.')] },
    ],
  },
  ui: {
    messages: [
      { id: 'rules', role: 'system', parts: [text('Be brief.')] },
      {
        id: 'u1',
        role: 'user',
        metadata: { from: 'Oslo' },
        parts: [text('Weather in Oslo?'), { type: 'file', mediaType: 'image/png', url: pictureUrl }],
      },
      {
        id: 'a1',
        role: 'assistant',
        parts: [
          { type: 'step-start' },
          { type: 'reasoning', text: 'Look up Oslo.', state: 'done' },
          {
            type: 'tool-weather',
            toolCallId: 'c1',
            state: 'output-available',
            input: { city: 'Oslo' },
            output: { degrees: -3 },
          },
          { type: 'step-start' },
          text('Cold in Oslo.'),
        ],
      },
    ],
  },
}

const one = fc.constantFrom
const words = one('user', 'Hello there.', 'é😀 "quoted"\n', '{"a":1}', 'x')
const anyWords = fc.oneof(words, one('', ' ', '\0\ud800'))
const json = one({}, { city: 'Oslo', n: [1, null] }, { $stored: 0 })
const some = (item, minLength = 0) => fc.array(item, { minLength, maxLength: 4 })
const shape = (required, optional = {}) =>
  fc.record({ ...required, ...optional }, { requiredKeys: Object.keys(required) })
const callId = one('c1', 'c2', 'c3')
const texts = anyWords.map((value) => text(value))

const openaiPart = fc.oneof(
  texts,
  one(
    { type: 'image_url', image_url: { url: pictureUrl } },
    { type: 'image_url', image_url: { url: 'https://example.com/a.png', detail: 'high' } },
    { type: 'input_audio', input_audio: { data: PICTURE, format: 'mp3' } },
    { type: 'file', file: { filename: 'a.pdf', file_data: `data:application/pdf;base64,${PICTURE}` } },
    { type: 'file', file: { file_id: 'file-1' } },
  ),
)
const openaiCall = shape({
  id: callId,
  type: one('function'),
  function: shape({ name: one('weather'), arguments: anyWords }),
})
const openaiMessage = fc.oneof(
  shape({ role: one('system', 'developer'), content: anyWords }),
  shape({ role: one('user'), content: fc.oneof(anyWords, some(openaiPart)) }, { name: words }),
  shape(
    { role: one('assistant') },
    {
      content: fc.oneof(one(null), anyWords, some(texts)),
      tool_calls: some(openaiCall),
      reasoning_content: anyWords,
      refusal: one(null, 'No.'),
    },
  ),
  shape({ role: one('tool'), tool_call_id: callId, content: fc.oneof(anyWords, some(texts)) }),
  one(
    { role: 'assistant', content: null, function_call: { name: 'old', arguments: '{}' } },
    { role: 'function', name: 'old', content: 'x' },
  ),
)

const anthropicContent = fc.oneof(
  shape({ type: one('text'), text: anyWords }, { cache_control: one({ type: 'ephemeral' }) }),
  one(
    { type: 'image', source: { type: 'base64', media_type: 'image/png', data: PICTURE } },
    { type: 'image', source: { type: 'url', url: 'https://example.com/a.png' } },
    { type: 'document', title: 'Notes', source: { type: 'text', media_type: 'text/plain', data: 'é notes' } },
    { type: 'document', source: { type: 'file', file_id: 'file_1' } },
  ),
)
const anthropicResult = shape(
  { type: one('tool_result'), tool_use_id: callId },
  { content: fc.oneof(anyWords, some(anthropicContent)), is_error: fc.boolean() },
)
const anthropicAnswer = fc.oneof(
  texts,
  shape({ type: one('thinking'), thinking: anyWords, signature: words }),
  shape({ type: one('tool_use'), id: callId, name: one('weather'), input: json }),
  one(
    { type: 'redacted_thinking', data: 'c2VhbGVk' },
    { type: 'server_tool_use', id: 's', name: 'web_search', input: {} },
  ),
)
const anthropicMessage = fc.oneof(
  shape({ role: one('user'), content: fc.oneof(anyWords, some(fc.oneof(anthropicContent, anthropicResult))) }),
  shape({ role: one('assistant'), content: fc.oneof(anyWords, some(anthropicAnswer)) }),
)

const providerMetadata = one({ scripted: { itemId: 'i' } })
const uiText = shape({ type: one('text'), text: words }, { state: one('done'), providerMetadata })
const uiFile = shape(
  { type: one('file'), mediaType: one('image/png'), url: one(pictureUrl, 'https://example.com/a.png') },
  { filename: one('a.png') },
)
const uiData = shape({ type: one('data-note'), data: json })
const uiTool = fc
  .tuple(
    one({ type: 'tool-weather' }, { type: 'dynamic-tool', toolName: 'plugin' }),
    shape({ input: json }, { callProviderMetadata: providerMetadata }),
    fc.oneof(
      shape({ state: one('output-available'), output: fc.oneof(json, words) }, { providerExecuted: one(true) }),
      shape({ state: one('output-error'), errorText: words }, { providerExecuted: one(true) }),
      one({ state: 'output-denied', approval: { id: 'ap', approved: false } }, { state: 'input-streaming' }),
    ),
  )
  .map((pieces) => Object.assign({ toolCallId: '' }, ...pieces))
/** Reasoning with nothing after it in its step is never sent, because providers refuse it. */
const uiStep = fc
  .tuple(
    fc.array(shape({ type: one('reasoning'), text: words }, { providerMetadata }), { maxLength: 1 }),
    uiText,
    some(fc.oneof(uiTool, uiFile, uiData, one({ type: 'source-url', sourceId: 's', url: 'https://example.com/' }))),
  )
  .map(([reasoning, said, rest]) => [{ type: 'step-start' }, ...reasoning, said, ...rest])
const extras = { metadata: json, createdAt: one('2024-05-01T10:00:00.000Z') }
const uiMessage = fc.oneof(
  shape(
    { role: one('user'), parts: fc.tuple(uiText, some(fc.oneof(uiFile, uiData))).map((parts) => parts.flat()) },
    extras,
  ),
  shape({ role: one('assistant'), parts: some(uiStep).map((steps) => steps.flat()) }, extras),
  { arbitrary: shape({ role: one('system'), parts: some(uiText, 1) }), weight: 1 },
)
const withIds = (messages) =>
  messages.map((message, at) => ({
    ...message,
    id: `m${at}`,
    parts: message.parts.map((part, index) =>
      'toolCallId' in part ? { ...part, toolCallId: `c${at}-${index}` } : part,
    ),
  }))

const chatOf = (message) => fc.array(message, { minLength: 1, maxLength: 9 })

export const CHATS = {
  openai: shape({ messages: chatOf(openaiMessage) }),
  anthropic: shape({ messages: chatOf(anthropicMessage) }, { system: fc.oneof(words, some(texts, 1)) }),
  ui: shape({ messages: chatOf(uiMessage).map(withIds) }),
}
