// Opens the turn of one call of the SDK: with its new messages, or as the continuation of an interrupted turn.
import type { ModelMessage, ToolSet } from 'ai'
import type { ChatRun } from '../../chat/chat-run.ts'
import { type Waiting, waitingIn } from '../../chat/waiting.ts'
import { blocksOf, textOf } from '../../events/content.ts'
import { refuse } from '../../events/errors.ts'
import { asJson, type Fields } from '../../events/json.ts'
import type { MessageSource } from '../../events/shapes.ts'
import { kept, toBlocks, toToolOutput } from '../../formats/ai-sdk-blocks.ts'
import type { Files } from '../../formats/ai-sdk-files.ts'
import type { RecoveryPlan } from '../../recorder/recovery-plan.ts'
import { lastAnswerIn } from '../../session/call-pairs.ts'
import { messageIn } from '../../session/surface.ts'
import { isMarkedSafe } from '../adapter/safe-to-repeat.ts'
import type { CannedAnswer } from './canned-model.ts'

export interface Opening {
  readonly asked: readonly ModelMessage[]
  /** The verdicts for the SDK to act on before its first step. */
  readonly approvals: readonly Fields[]
  readonly waiting: Waiting
  /** Whether the turn ends without a request if some calls are left waiting. */
  readonly mayStillWait: boolean
  /** What the SDK's first step is given in place of a model's answer. */
  readonly canned?: CannedAnswer
}

export interface OpeningContext {
  readonly run: ChatRun
  readonly files: Files
}

export const NOTHING_WAITS: Waiting = { calls: [], parts: [] }

export const partsOf = (messages: readonly ModelMessage[], role: string): Fields[] =>
  messages.filter((message) => message.role === role).flatMap(blocksOf)

export const callIdOf = ({ approvalId }: Fields, { parts }: Waiting): unknown =>
  approvalId === undefined ? undefined : parts.find((part) => part.approvalId === approvalId)?.toolCallId

/** Stores the results that no tool of ours gave: the client's, and the SDK's for a denied or invalid call. */
export async function adoptResults(
  { run, files }: OpeningContext,
  parts: readonly Fields[],
  waiting: Waiting,
): Promise<void> {
  const isForProvider = (reply: Fields): boolean =>
    waiting.parts.some(
      (part) => part.providerExecuted && part.toolCallId === (reply.toolCallId ?? callIdOf(reply, waiting)),
    )
  for (const part of parts) {
    const id = String(part.toolCallId)
    if (part.type === 'tool-result' && run.openCalls.has(id)) {
      const output = await toToolOutput(part.output, files)
      run.turn.answer(run.takeCall(id), output)
    } else if (isForProvider(part)) {
      const source = { kind: 'plugin', plugin: 'ai-sdk', role: 'tool' } as MessageSource
      run.turn.user([kept({ ...part, providerExecuted: true })], source)
    }
  }
}

export async function openWithMessages(context: OpeningContext, given: readonly ModelMessage[]): Promise<Opening> {
  const { run, files } = context
  const [asked, posted] = [given.filter(({ role }) => role === 'user'), partsOf(given, 'tool')]
  await run.prepare({ prompts: asked.map(({ content }) => content), hasOtherInput: posted.length > 0 })
  const waiting = posted.length > 0 ? await waitingIn(run.session) : NOTHING_WAITS
  const replies = posted.filter((reply) =>
    reply.type === 'tool-result'
      ? waiting.calls.some(({ id }) => id === reply.toolCallId)
      : callIdOf(reply, waiting) !== undefined,
  )
  if (posted.length > 0 && replies.length === 0) refuse('no call is waiting for that approval or result')
  const approvals = replies.filter(({ type }) => type === 'tool-approval-response')
  const prompts = await Promise.all(
    asked.map(async ({ content, providerOptions }) => ({
      content: typeof content === 'string' ? content : await toBlocks(content, files),
      source: asJson({ kind: 'user', providerOptions }) as MessageSource,
    })),
  )

  const turn = run.begin(waiting.calls)
  for (const reply of approvals) {
    const reason = typeof reply.reason === 'string' ? reply.reason : undefined
    turn.approval({ callId: String(callIdOf(reply, waiting)), approved: reply.approved === true, reason })
  }
  await adoptResults(context, replies, waiting)
  for (const { content, source } of prompts) run.prompt(content, source)
  return { asked, approvals, waiting, mayStillWait: replies.length > 0 && prompts.length === 0 }
}

/** The SDK itself runs the calls that are left, so that it validates them and asks for any approval that they need. */
export async function openRecovery({ run }: OpeningContext, plan: RecoveryPlan, tools: ToolSet = {}): Promise<Opening> {
  const { session, openCalls } = run
  const calls = plan.callsToRun(
    ({ name }) => Object.hasOwn(tools, name) && (isMarkedSafe(tools[name]) || tools[name]?.replay === 'safe'),
  )
  const { finalAnswer } = plan
  run.begin()
  const isShown = await run.continueFrom(plan, calls)
  const waiting = await waitingIn(session, [...calls.approved, ...calls.undecided])
  const nodes = session.surfaceNodes
  const hasPrompt = nodes.slice(lastAnswerIn(nodes)).some((node) => messageIn(node).source.kind === 'user')
  for (const call of hasPrompt ? calls.approved : waiting.calls) openCalls.set(call.id, call)
  const approvals = waiting.parts
    .filter(({ approvalId, toolCallId }) => approvalId && calls.approved.some(({ id }) => id === toolCallId))
    .map(({ approvalId }) => ({ type: 'tool-approval-response', approvalId, approved: true }))
  const text = finalAnswer && !isShown ? textOf(messageIn(finalAnswer)) : ''
  const canned = finalAnswer || calls.undecided.length > 0 ? { text, calls: calls.undecided } : undefined
  return { asked: [], approvals, waiting, canned, mayStillWait: !hasPrompt && !canned }
}
