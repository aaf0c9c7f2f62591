import type { NextConfig } from 'next'

// turnlog needs no setting here.
export default {
  // A build that can be copied to a server, of this folder alone.
  output: 'standalone',
  outputFileTracingRoot: import.meta.dirname,
  devIndicators: false,
} satisfies NextConfig
