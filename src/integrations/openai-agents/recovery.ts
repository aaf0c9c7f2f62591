// What a run needs to go on from an interrupted one.
import { Agent, handoff } from '@openai/agents-core'
import { blocksOf } from '../../events/content.ts'
import { type Fields, fieldsOf } from '../../events/json.ts'
import type { CallsToRun, RecoveryPlan } from '../../recorder/recovery-plan.ts'
import { callsOfLastAnswer, lastAnswerIn } from '../../session/call-pairs.ts'
import type { Session } from '../../session/session.ts'
import { messageIn, type SurfaceNode } from '../../session/surface.ts'
import { isMarkedSafe } from '../adapter/safe-to-repeat.ts'
import { itemsOfMessage } from './from-blocks.ts'

export interface Resumption {
  /** The agent that was at work. */
  readonly agent: Agent
  readonly calls: CallsToRun
  /** What the SDK's first step is given in place of a model's answer: the calls to run, or the stored final answer. */
  readonly canned: Fields[] | undefined
  /** The SDK runs no tool before the input guardrails have passed, so a tool's result shows that they did. */
  readonly hasPassedGuardrails: boolean
  /** The ids of the messages from before the interrupted run. */
  readonly earlierIds: Set<string>
}

const targetsOf = ({ handoffs }: Agent): Agent[] =>
  handoffs.map((each) => (each instanceof Agent ? each : each.agent) as Agent)

function findAgent(first: Agent, name: unknown): Agent | undefined {
  const reachable = new Set([first])
  for (const agent of reachable) for (const target of targetsOf(agent)) reachable.add(target)
  return [...reachable].find((agent) => agent.name === name)
}

/** A new prompt goes to the first agent. After that it is the one that gave the last answer, or that one's handoff. */
export function agentAtWork(first: Agent, nodes: readonly SurfaceNode[]): Agent {
  const place = lastAnswerIn(nodes)
  if (place < 0 || nodes.slice(place).some((node) => messageIn(node).source.kind === 'user')) return first
  const speaker = findAgent(first, fieldsOf(messageIn(nodes[place]!).source).agent) ?? first
  const done = callsOfLastAnswer(nodes).flatMap(({ block, answeredAt }) =>
    answeredAt === undefined || blocksOf(messageIn(nodes[place + answeredAt]!))[0]?.isError ? [] : [block.name],
  )
  const handoffs = speaker.handoffs.map((each) => (each instanceof Agent ? handoff(each) : each))
  const taken = done.flatMap((name) => handoffs.find(({ toolName }) => toolName === name) ?? [])
  return (taken[0]?.agent as Agent | undefined) ?? speaker
}

export function resumptionOf(first: Agent, session: Session, plan: RecoveryPlan): Resumption {
  const nodes = session.surfaceNodes
  const agent = agentAtWork(first, nodes)
  const calls = plan.callsToRun(({ name }) => isMarkedSafe(agent.tools.find((tool) => tool.name === name)))
  const due = new Set([...calls.undecided, ...calls.approved].map(({ id }) => id))
  const answer = nodes[lastAnswerIn(nodes)]
  const blocks = blocksOf(answer && messageIn(answer))
  const replayed = blocks.filter(({ type, id }) =>
    plan.finalAnswer ? type === 'text' : type === 'tool-call' && due.has(String(id)),
  )
  const isOfEarlierRun = (node: SurfaceNode): boolean =>
    node.type !== 'user/message' && Number(fieldsOf(node.data).turn) < plan.interrupted.firstTurn
  const own = nodes.slice(nodes.findLastIndex(isOfEarlierRun) + 1)
  return {
    agent,
    calls,
    canned: plan.finalAnswer || due.size > 0 ? itemsOfMessage('assistant', replayed, true) : undefined,
    hasPassedGuardrails:
      own.some(({ type, data }) => type === 'tool/result' && !fieldsOf(data).error) || calls.approved.length > 0,
    earlierIds: new Set(nodes.slice(0, nodes.length - own.length).map((node) => messageIn(node).id)),
  }
}
