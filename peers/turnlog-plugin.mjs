// turnlog's Cordis plugin, resolving Cordis from this package as it would once installed in a dsh application.
import { registerHooks } from 'node:module'

registerHooks({
  resolve: (specifier, context, next) =>
    next(
      specifier,
      specifier.startsWith('@deepseek-ai/') && !context.parentURL.includes('/peers/')
        ? { ...context, parentURL: import.meta.url }
        : context,
    ),
})
export const plugins = await import('../dist/cordis.js')
