const namesIn = (content, key) => String((content?.parts ?? []).flatMap((part) => part[key]?.name ?? []))
const isPrompt = ({ role, parts }) => role === 'user' && parts.some(({ text }) => text)

export const gemini = {
  path: /:generateContent$/,
  rules: {
    // Our own reading of the API, by analogy with the others.
    'function responses answer the calls before them': ({ contents }) =>
      [...contents, undefined].every(
        (content, at) => namesIn(contents[at - 1], 'functionCall') === namesIn(content, 'functionResponse'),
      ),
    // The API's error, as quoted in mpfaffenberger/code_puppy#165.
    'the first call of each step of this turn has its signature': ({ contents }) =>
      contents.slice(contents.findLastIndex(isPrompt)).every(({ parts }) => {
        const first = parts.find(({ functionCall }) => functionCall)
        return !first || first.thoughtSignature !== undefined
      }),
  },
  lastOf({ contents }) {
    const { role, parts } = contents.at(-1)
    return { role: parts.at(-1).functionResponse ? 'tool' : role, text: parts.findLast(({ text }) => text)?.text }
  },
  answer(_, { id, calls, tokens }) {
    const parts = [
      { text: 'Fine then.' },
      ...calls.map((name, at) => ({ functionCall: { name, args: {} }, ...(at === 0 && { thoughtSignature: id }) })),
    ]
    return {
      candidates: [{ content: { role: 'model', parts }, finishReason: 'STOP' }],
      usageMetadata: { promptTokenCount: tokens, candidatesTokenCount: 1 },
    }
  },
}
