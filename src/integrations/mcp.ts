import { fromJsonSchema, type JsonSchemaType, type jsonSchemaValidator, McpServer } from '@modelcontextprotocol/server'
import { serveStdio } from '@modelcontextprotocol/server/stdio'
import type { SessionTool } from '../query/tools.ts'

/** The tools check their own arguments, and word their refusals for a model. */
const leaveChecksToTool: jsonSchemaValidator = {
  getValidator: () => (input) => ({ valid: true, data: input as never, errorMessage: undefined }),
}

/** Serves the tools on stdin and stdout. Resolves when the client has gone. */
export async function serveTools(tools: readonly SessionTool[], version: string): Promise<void> {
  const gone = new Promise((resolve) => process.stdin.once('end', resolve).once('close', resolve))
  const served = serveStdio(() => {
    const server = new McpServer({ name: 'turnlog', version })
    for (const { name, description, parameters, execute } of tools) {
      const inputSchema = fromJsonSchema(parameters as JsonSchemaType, leaveChecksToTool)
      server.registerTool(
        name,
        { description, inputSchema, annotations: { readOnlyHint: true } },
        async (input, context) => ({
          content: [{ type: 'text', text: await execute(input, { signal: context.mcpReq.signal }) }],
        }),
      )
    }
    return server
  })
  await gone
  await served.close()
}
