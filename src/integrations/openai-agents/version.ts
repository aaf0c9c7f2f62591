// The manifest allows any version, because a range would keep turnlog out of every application that has another.
import { Agent, RunContext, RunState } from '@openai/agents-core'

/** The SDK does not tell its version, but does tell that of the state which it saves. This came with 0.20. */
const OLDEST_STATE_VERSION = '1.22'

const { $schemaVersion } = new RunState(new RunContext(), '', new Agent({ name: 'version' }), 1).toJSON()
if ($schemaVersion.localeCompare(OLDEST_STATE_VERSION, 'en', { numeric: true }) < 0)
  throw new Error('turnlog/openai-agents needs @openai/agents-core 0.20 or later, and found an older one')
