import type { NextConfig } from 'next'

// turnlog needs no setting here. These make a build that can be copied to a server, of this folder alone.
export default { output: 'standalone', outputFileTracingRoot: import.meta.dirname } satisfies NextConfig
