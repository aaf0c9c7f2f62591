import { asJson, type Fields } from '../events/json.ts'
import type { ContentBlock } from '../events/shapes.ts'

/** A block with a type, or with keys, of a framework's own. The format allows both, and `append` checks the rest. */
export const asBlock = (fields: Fields): ContentBlock => asJson(fields) as ContentBlock
