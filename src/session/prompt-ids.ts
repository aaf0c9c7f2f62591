// Remembers which prompts have left the surface, so that a new prompt is told from a late duplicate without reading the log.
import { createHash } from 'node:crypto'
import { messageIn, type SurfaceNode } from './surface.ts'

/** With 36 bits, a chat of 10,000 prompts mistakes about one new id in a million for an old one, and then reads its log. */
const FINGERPRINT_LENGTH = 6

export const fingerprintOf = (id: string): string =>
  createHash('sha256').update(id).digest('base64url').slice(0, FINGERPRINT_LENGTH)

/** The fingerprints of the ids of the prompts among these nodes, joined into one string. */
export const promptFingerprints = (nodes: readonly SurfaceNode[]): string =>
  nodes.map((node) => (node.type === 'user/message' ? fingerprintOf(messageIn(node).id) : '')).join('')
