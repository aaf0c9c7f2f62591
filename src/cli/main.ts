#!/usr/bin/env node
// Each command is imported when it is run, so that starting costs only what that command needs.
import { Command, InvalidArgumentError, Option } from 'commander'
import manifest from '../../package.json' with { type: 'json' }
import { messageOf } from '../events/errors.ts'
import { flushOutput, OutputClosed, tell } from './output.ts'

function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('Give a whole number.')
  return Number(text)
}

const program = new Command('turnlog')
  .description('A crash-safe session log for LLM agents.')
  .version(manifest.version)
  .configureOutput({
    outputError: (text) =>
      tell(
        `${text
          .replace(/^error: /, '')
          .trim()
          .replaceAll('\n', ' ')}; see "turnlog --help"`,
      ),
  })

const SESSION = 'an id, the start of one, or the path of a log file'
const STORE = 'the store (default: $TURNLOG_STORE, then ~/.turnlog/sessions)'

const command = (name: string, description: string, store = STORE): Command =>
  program.command(name).description(description).option('--store <location>', store).option('--json', 'print JSON')

command('ls', 'list the sessions, newest first').action(async (flags) => (await import('./ls.ts')).ls(flags))

command('show', 'print a session as a transcript')
  .argument('<session>', SESSION)
  .option('--model', 'print what the model sees instead')
  .action(async (name, flags) => (await import('./show.ts')).show(name, flags))

command('cat', 'print the stored events as JSON, one to a line')
  .argument('<session>', SESSION)
  .option('--from <seq>', 'start at this event', wholeNumber)
  .action(async (name, flags) => (await import('./cat.ts')).cat(name, flags))

command('fork', 'start a new session from a copy of one, and print its id')
  .argument('<session>', SESSION)
  .option('--turn <number>', 'keep the turns up to and including this one', wholeNumber)
  .addOption(
    new Option('--at <seq>', 'keep the events up to and including this one').argParser(wholeNumber).conflicts('turn'),
  )
  .option('--id <id>', 'the new id (default: a random one)')
  .action(async (name, flags) => (await import('./fork.ts')).fork(name, flags))

command(
  'demo',
  'kill a scripted agent inside a tool call, and resume it',
  'the store (default: a temporary one)',
).action(async (flags) => (await import('./demo.ts')).demo(flags))

try {
  await program.parseAsync().finally(flushOutput)
} catch (error) {
  if (!(error instanceof OutputClosed)) {
    tell(messageOf(error))
    process.exitCode = 1
  }
}
