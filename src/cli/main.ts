#!/usr/bin/env node
// Each command is imported when it is run, so that starting costs only what that command needs.
import { Command, Option } from 'commander'
import manifest from '../../package.json' with { type: 'json' }
import { messageOf } from '../events/errors.ts'
import { labelPair, pointInTime, portNumber, repeated, wholeNumber } from './arguments.ts'
import { flushOutput, OutputClosed, tell } from './output.ts'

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
const FULL_SESSION = 'an id or the path of a log file; the start of an id is taken only after asking'
const STORE = 'a folder, sqlite:PATH or a postgres:// URL (default: $TURNLOG_STORE, then ~/.turnlog/sessions)'
const TENANT = "work on this tenant's sessions only"

const command = (name: string, description: string, store = STORE): Command =>
  program
    .command(name)
    .description(description)
    .option('--store <location>', store)
    .option('--tenant <id>', TENANT)
    .option('--json', 'print JSON')

const selecting = (name: string, description: string): Command =>
  command(name, description)
    .option('--cwd <directory>', 'only sessions of this working directory')
    .option('--parent <session>', 'only forks and subagents of this session')

const WHEN = 'a date, or an age such as 7d'
const FORCE = 'go ahead even if another program wrote the log in the last ten minutes'

selecting('ls', 'list the sessions, the last active first')
  .addOption(
    new Option('--state <state>', 'only sessions in this state').choices([
      'running',
      'idle',
      'waiting',
      'crashed',
      'damaged',
    ]),
  )
  .option('--since <when>', `last active at or after ${WHEN}`, pointInTime)
  .option('--until <when>', `last active at or before ${WHEN}`, pointInTime)
  .option('--label <key=value>', 'only sessions with this label; may be repeated', labelPair)
  .option('--limit <count>', 'at most this many', wholeNumber)
  .action(async (flags) => (await import('./ls.ts')).ls(flags))

selecting('search', 'find sessions by their text')
  .argument('<query...>', `words in any order; '"a phrase"' and 'prefix*' work`)
  .addOption(
    new Option('--session <session>', 'find the matching events of this one session').conflicts(['cwd', 'parent']),
  )
  .option('--type <type>', 'only events of this type; may be repeated', repeated)
  .option('--since <when>', `only events at or after ${WHEN}`, pointInTime)
  .option('--until <when>', `only events at or before ${WHEN}`, pointInTime)
  .option('--limit <count>', 'at most this many', wholeNumber, 20)
  .action(async (words, flags) => (await import('./search.ts')).search(words, flags))

selecting('stats', 'print turns, times and tokens, of one session or of all')
  .argument('[session]', SESSION)
  .option('--subagents', "add the figures of the session's subagents")
  .addOption(new Option('--by <group>', 'print a line for each').choices(['tenant']))
  .action(async (name, flags) => (await import('./stats.ts')).stats(name, flags))

command('show', 'print a session as a transcript')
  .argument('<session>', SESSION)
  .option('--model', 'print what the model sees instead')
  .action(async (name, flags) => (await import('./show.ts')).show(name, flags))

command('web', 'look at the sessions in a browser')
  .argument('[session]', `open at this one: ${SESSION}`)
  .option('--port <number>', '0 picks a free one (default: 8647 if it is free)', portNumber)
  .option('--no-open', 'only print the address')
  .action(async (name, flags) => (await import('./web.ts')).web(name, flags))

command('cat', 'print the stored events as JSON, one to a line')
  .argument('<session>', SESSION)
  .option('--from <seq>', 'start at this event', wholeNumber)
  .action(async (name, flags) => (await import('./cat.ts')).cat(name, flags))

command('tail', 'print the last events of a session')
  .argument('<session>', SESSION)
  .option('-f, --follow', 'go on printing events as they are stored')
  .option('-n, --lines <count>', 'how many of the last events to begin with', wholeNumber, 10)
  .option('--from <seq>', 'begin with this event instead', wholeNumber)
  .action(async (name, flags) => (await import('./tail.ts')).tail(name, flags))

command('copy', 'copy sessions to another store, and verify them')
  .argument('[sessions...]', 'default: all of them')
  .requiredOption('--to <location>', 'the other store')
  .action(async (names, flags) => (await import('./copy.ts')).copy(names, flags))

command('fork', 'start a new session from a copy of one, and print its id')
  .argument('<session>', SESSION)
  .option('--turn <number>', 'keep the turns up to and including this one', wholeNumber)
  .addOption(
    new Option('--at <seq>', 'keep the events up to and including this one').argParser(wholeNumber).conflicts('turn'),
  )
  .option('--id <id>', 'the new id (default: a random one)')
  .action(async (name, flags) => (await import('./fork.ts')).fork(name, flags))

command('rename', 'give a session a title')
  .argument('<session>', FULL_SESSION)
  .argument('<title...>')
  .option('--force', FORCE)
  .action(async (name, words, flags) => (await import('./rename.ts')).rename(name, words.join(' '), flags))

command('label', "print a session's labels, or change them")
  .argument('<session>', FULL_SESSION)
  .argument('[key=value...]', 'labels to set', labelPair)
  .option('--remove <key>', 'a label to remove; may be repeated', repeated)
  .option('--force', FORCE)
  .action(async (name, labels, flags) => (await import('./label.ts')).label(name, labels, flags))

command('trace', "print a session's ancestors and descendants, or an event's citations and replacements")
  .argument('<session>', SESSION)
  .argument('[seq]', 'an event of the session', wholeNumber)
  .action(async (name, seq, flags) => (await import('./trace.ts')).trace(name, seq, flags))

program
  .command('mcp')
  .description('serve the five session tools over MCP on stdio, for the sessions of this working directory')
  .option('--store <location>', STORE)
  .option('--tenant <id>', TENANT)
  .action(async (flags) => (await import('./mcp.ts')).mcp(flags, manifest.version))

command('doctor', 'check sessions for damage, and say how to mend it')
  .argument('[session]', 'default: the whole store')
  .option('--repair', 'mend what can be mended, and keep the originals')
  .option('--dry-run', 'show what --repair would do')
  .option('--ignore-type <type>', 'with --repair, mark this unknown event type ignorable; may be repeated', repeated)
  .option('--force', FORCE)
  .action(async (name, flags) => (await import('./doctor.ts')).doctor(name, flags))

command('rm', 'delete sessions for good')
  .argument('[sessions...]', FULL_SESSION)
  .option('--all', "with --tenant, delete all of that tenant's sessions and files")
  .option('-y, --yes', 'do not ask first')
  .option('--force', FORCE)
  .action(async (names, flags) => (await import('./remove.ts')).rm(names, flags))

command('prune', 'delete old sessions for good, without asking')
  .requiredOption('--older-than <when>', `last active before ${WHEN}`, pointInTime)
  .option('--dry-run', 'only list them')
  .option('-y, --yes', 'accepted, as for rm')
  .option('--force', FORCE)
  .action(async (flags) => (await import('./remove.ts')).prune(flags))

command('mv', 'give a session another working directory')
  .argument('<session>', FULL_SESSION)
  .argument('<directory>')
  .option('--force', FORCE)
  .action(async (name, directory, flags) => (await import('./rewrite.ts')).mv(name, directory, flags))

command('assign', 'give sessions that have no tenant the one that --tenant names')
  .argument('<sessions...>', FULL_SESSION)
  .option('--force', FORCE)
  .action(async (names, flags) => (await import('./assign.ts')).assign(names, flags))

command('vacuum', 'repack idle logs to make them smaller')
  .argument('[sessions...]', 'default: all of them')
  .option('--force', FORCE)
  .action(async (names, flags) => (await import('./rewrite.ts')).vacuum(names, flags))

command('migrate', 'make the store, or bring it up to date, now instead of at first use').action(async (flags) =>
  (await import('./migrate.ts')).migrate(flags),
)

command('erase', 'erase a text for good, which is read from a prompt or from standard input, or erase a message')
  .argument('[session]', `with its forks, subagents and ancestors: ${FULL_SESSION}`)
  .allowExcessArguments()
  .option('--all', 'erase the text from every session of the store, or of --tenant')
  .addOption(new Option('--message <id>', 'erase the message with this id or seq').conflicts('all'))
  .option('--dry-run', 'only say what would change')
  .option('--force', FORCE)
  .action(async (_, flags, { args }) => (await import('./erase.ts')).erase(args, flags))

const CHAT_FORMATS = ['openai', 'anthropic', 'ui']

command('export', 'print a session as a transcript to share, as its exact log, or as messages for another program')
  .argument('[session]', SESSION)
  .addOption(
    new Option('--format <format>', 'default: md, or jsonl with --json').choices(['md', 'jsonl', ...CHAT_FORMATS]),
  )
  .option('--all', 'every session of the store, or of --tenant, one to a line; for openai, anthropic and ui')
  .option('--no-mask', 'leave credentials in the transcript')
  .option('-o, --output <file>', 'write a new file instead')
  .action(async (name, flags) => (await import('./export.ts')).exportCommand(name, flags))

command(
  'import',
  "store other programs' chats, a log file, or a session in a later dsh format, so that it can be resumed",
)
  .argument('<file>', 'one chat as JSON, many as JSON Lines, a log file, or the id of a session')
  .option('--id <id>', 'the new id, for one chat or log (default: its own)')
  .addOption(new Option('--format <format>', 'of the messages (default: told from them)').choices(CHAT_FORMATS))
  .action(async (name, flags) => (await import('./import.ts')).importCommand(name, flags))

command('config', 'print the settings in effect, and where each came from').action(async (flags) =>
  (await import('./config.ts')).config(flags),
)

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
