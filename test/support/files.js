import { zstd } from '../../src/backends/zstd.ts'
import { packChunkRuns } from '../../src/index.ts'

export const header = (id, more) => ({ type: 'session', version: 0, id, createdAt: 1000, delegationDepth: 0, ...more })
export const lines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('')
export const frame = (content) => zstd().compress(Buffer.from(content))
export const unzip = (bytes) => zstd().decompress(bytes).toString()

/** The header's frame, then one for each batch. */
export const frames = (id, batches) => [[header(id)], ...batches.map(packChunkRuns)].map((batch) => frame(lines(batch)))
export const plainLog = (id, events, more) => lines([header(id, more), ...packChunkRuns(events)])
