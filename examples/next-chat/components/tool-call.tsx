import { type DynamicToolUIPart, getToolName, type ToolUIPart } from 'ai'
import type { ReactNode } from 'react'

interface Props {
  readonly call: ToolUIPart | DynamicToolUIPart
  /** Absent if the call can no longer be approved. */
  onVerdict?(verdict: { id: string; approved: boolean }): void
}

const STATES: Record<ToolUIPart['state'], string> = {
  'input-streaming': 'Running',
  'input-available': 'Running',
  'approval-requested': 'Needs approval',
  'approval-responded': 'Answered',
  'output-available': 'Done',
  'output-error': 'No result',
  'output-denied': 'Refused',
}

export function ToolCall({ call, onVerdict }: Props): ReactNode {
  return (
    <section className="tool" data-state={call.state}>
      <header>
        <b>{getToolName(call)}</b>
        <span>{STATES[call.state]}</span>
      </header>
      <code>{JSON.stringify(call.input)}</code>
      {call.state === 'output-available' && <code>{JSON.stringify(call.output)}</code>}
      {call.state === 'output-error' && <code>{call.errorText}</code>}
      {call.state === 'approval-requested' && onVerdict && (
        <footer>
          <button className="primary" onClick={() => onVerdict({ id: call.approval.id, approved: true })}>
            Approve
          </button>
          <button onClick={() => onVerdict({ id: call.approval.id, approved: false })}>Refuse</button>
        </footer>
      )}
    </section>
  )
}
