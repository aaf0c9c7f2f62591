// Each case is a job, its input, the peers that run it, and the figures to print.

import { wordAt } from './workload.mjs'

const both = ['pi', 'dsh']
const stored = (shape, derived = 'current', more) => ({ fixture: true, shape, derived, ...more })

const resume = (name, input, peers, more) => ({
  job: 'resume',
  ...input,
  peers,
  rows: { time: `Open, resume and derive messages: ${name}`, closed: '… with its `close()`', ...more },
})
const append = (name, input) => ({
  job: 'append',
  ...input,
  peers: ['dsh'],
  rows: { time: `Append: ${name}`, flushed: '… with its final flush' },
})
const withoutFloor = (each) => ({ ...each, floor: false })

const LATE = '… frames of 180 that were late or had nothing to scroll to'
const browse = (name, input, query, direction, more) => ({
  job: 'browse',
  ...input,
  query,
  direction,
  floor: false,
  rows: { time: `First screen: ${name}`, ...(direction && { late: LATE }), ...more },
})

const OTHER_SHAPES = [
  ['50 events', 'tiny'],
  ['no chunks', 'messages'],
  ['no compaction', 'uncompacted'],
  ['one 20 MB tool result', 'huge-result'],
  ['plain files', 'usual', { compression: 'none' }],
  ['turnlog on the Node that runs npm', 'usual', { systemNode: true }],
]

export const GROUPS = {
  core: [
    resume('`usual`', stored('usual'), both),
    resume('`usual`, in a warm process', { ...stored('usual'), warmUps: 10 }, ['pi']),
    resume('`large`', stored('large'), both, { memory: '… peak memory, MB' }),
    resume('`large` after a crash', stored('large', 'stale', { crashed: true }), ['dsh']),
    resume('`large` after a touch', stored('large', 'stale'), ['dsh']),
    resume('`large` with no snapshot', stored('large', 'none'), ['dsh']),
    append('`usual`', { shape: 'usual' }),
    withoutFloor(append('50 events, in a warm process', { shape: 'tiny', warmUps: 10 })),
    { job: 'record', shape: 'small', peers: ['dsh'], rows: { time: 'Record `small`, for each awaited flush' } },
    {
      job: 'record',
      shape: 'messages',
      synced: true,
      peers: both,
      rows: { time: 'Record whole messages, for each synced write' },
    },
    {
      job: 'readTail',
      ...stored('large'),
      peers: ['dsh'],
      rows: { time: '`readFrom` the last 100 events of `large`' },
    },
    {
      job: 'fork',
      ...stored('usual'),
      peers: ['dsh'],
      rows: { time: 'Fork `usual` and derive messages', flushed: '… until the child is durable' },
    },
    { job: 'list', ...stored('tiny', 'current', { copies: 1000 }), peers: both, rows: { time: 'List 1,000 sessions' } },
    {
      job: 'list',
      ...stored('tiny', 'none', { copies: 1000 }),
      peers: ['dsh'],
      rows: { time: 'List them with no catalog' },
    },
  ],
  cordis: [
    resume('`usual`', stored('usual'), ['pi']),
    append('`usual`', { shape: 'usual' }),
    { job: 'record', shape: 'small', peers: ['dsh'], rows: { time: 'Record `small`, for each awaited flush' } },
    {
      job: 'record',
      shape: 'messages',
      synced: true,
      peers: ['pi'],
      rows: { time: 'Record whole messages, for each synced write' },
    },
  ].map((each) => ({ ...each, through: 'cordis', floor: false })),
  search: [
    {
      job: 'search',
      ...stored('short', 'current', { copies: 1000 }),
      peers: ['dsh'],
      floor: false,
      runs: 1,
      rows: {
        build: 'Build the index of 1,000 sessions with 4 million events',
        rare: 'Search for a rare word',
        common: 'Search for a common word',
        titles: 'Read 50 titles',
        openSize: 'Index size with its journal, while the store is open, MB',
        size: '… once it is closed',
      },
    },
  ],
  databases: [
    ['sqlite', 'SQLite'],
    ['postgres', 'PostgreSQL'],
  ].flatMap(([backend, name]) => {
    const peers = backend === 'sqlite' ? ['pi'] : []
    const record = (shape, label, more) => ({
      job: 'record',
      backend,
      shape,
      synced: true,
      floor: 'commits',
      peers: [],
      rows: { time: `${name}: ${label}` },
      ...more,
    })
    return [
      withoutFloor({
        ...resume('', stored('large', 'current', { backend }), peers),
        rows: { time: `${name}: open, resume and derive messages of \`large\``, closed: '… with its `close()`' },
      }),
      withoutFloor({
        job: 'list',
        ...stored('tiny', 'current', { backend, copies: 1000 }),
        peers,
        rows: { time: `${name}: list 1,000 sessions` },
      }),
      record('small', 'record `small`, for each awaited flush'),
      record('usual', 'record `usual`, for each awaited flush', { runs: 1 }),
      ...(backend === 'sqlite'
        ? [record('small', 'record `small`, beside a floor with a row for each event', { rowPerEvent: true })]
        : []),
      record('messages', 'record whole messages, for each synced write', { peers }),
    ]
  }),
  serving: [
    [undefined, 'Files'],
    ['sqlite', 'SQLite'],
    ['postgres', 'PostgreSQL'],
  ]
    .flatMap(([backend, name]) => [
      {
        job: 'follow',
        backend,
        runs: 1,
        rows: { p99: `${name}: from a flush to a follower in another process, 99th percentile` },
      },
      { job: 'capacity', backend, runs: 1, rows: { rate: `${name}: durable batches a second, from 200 sessions` } },
    ])
    .map(withoutFloor),
  shapes: OTHER_SHAPES.flatMap(([name, shape, more]) =>
    [
      resume(name, stored(shape, 'current', more), ['dsh']),
      {
        ...resume(name, stored(shape, 'none', more), ['dsh']),
        rows: { closed: '… with its `close()`, and no snapshot yet' },
      },
      append(name, { shape, ...more }),
    ].map(withoutFloor),
  ),
  scale: [
    ...[false, true].flatMap((perTurn) =>
      ['usual', 'large', 'uncompacted', 'uncompacted-large'].map((shape) => ({
        job: 'growth',
        shape,
        perTurn,
        runs: 1,
        rows: {
          time: `Record \`${shape}\`${perTurn ? ', acquiring it for each turn' : ''}`,
          megabytes: '… MB written',
          ...(perTurn
            ? { lastTurns: '… one of its last turns, scaled to 2,000 events' }
            : { held: '… MB of heap held at the end' }),
        },
      })),
    ),
    ...[0, 10].map((syncMs) => ({
      job: 'crowd',
      sessions: 1000,
      syncMs,
      runs: 1,
      rows: {
        p99: `Event-loop delay with 1,000 live sessions${syncMs ? ' and 10 ms syncs' : ''}, 99th percentile`,
        max: '… longest',
        memory: '… peak memory, MB',
      },
    })),
  ].map(withoutFloor),
  viewer: [
    browse('transcript of `tiny`', stored('tiny'), { session: 's' }),
    browse('transcript of `large`', stored('large'), { session: 's' }, 1, { memory: '… the server’s peak memory, MB' }),
    browse('its end', stored('large'), { session: 's', at: 'end' }, -1),
    browse('its events, from the middle', stored('large'), { session: 's', view: 'events', at: 1e6 }, 1),
    browse('its timeline, the first time', stored('large'), { session: 's', view: 'timeline' }, 1, {
      whole: '… until every step is there',
    }),
    browse('its model’s view at the end, the first time', stored('large'), { session: 's', view: 'model' }),
    browse('its transcript, with no snapshot yet', stored('large', 'none'), { session: 's' }),
    browse('its transcript, in SQLite', stored('large', 'current', { backend: 'sqlite' }), { session: 's' }, 1),
    browse('its transcript, in PostgreSQL', stored('large', 'current', { backend: 'postgres' }), { session: 's' }, 1),
    browse('a transcript with a 20 MB tool result', stored('huge-result'), { session: 's' }),
    browse('a list of 1,000 sessions', stored('tiny', 'current', { copies: 1000 }), {}),
    browse('a list of 10,000 sessions', stored('tiny', 'current', { copies: 10_000 }), {}, 1, {
      whole: '… until every title is there',
    }),
    {
      ...browse('the same list, with no catalog or cache yet', stored('tiny', 'none', { copies: 10_000 }), {}, 0, {
        whole: '… until every title is there',
      }),
      runs: 1,
    },
  ],
  commands: [
    { command: ['--eval', ''], bare: true, rows: { time: 'Bare Node' } },
    { command: ['--version'], rows: { time: '`turnlog --version`' } },
    ...[1000, 10_000].map((copies) => ({
      command: ['ls'],
      ...stored('tiny', 'current', { copies }),
      rows: { time: `\`turnlog ls\`, ${copies.toLocaleString('en')} sessions` },
    })),
    ...[1000, 10_000].flatMap((copies) =>
      [
        ['a rare', 19_000],
        ['a common', 3],
      ].map(([kind, rank]) => ({
        command: ['search', wordAt(rank)],
        ...stored('tiny', 'indexed', { copies }),
        rows: { time: `\`turnlog search\` for ${kind} word, ${copies.toLocaleString('en')} sessions` },
      })),
    ),
    { command: ['doctor', 's'], ...stored('large'), rows: { time: '`turnlog doctor`, `large`' } },
    { command: ['vacuum', '--force'], ...stored('large'), runs: 1, rows: { time: '`turnlog vacuum`, `large`' } },
    ...[['show'], ['show', '--model'], ['cat']].flatMap((words) =>
      ['tiny', 'usual', 'large'].map((shape) => ({
        command: [...words, 's'],
        ...stored(shape),
        rows: { time: `\`turnlog ${words.join(' ')}\`, \`${shape}\`` },
      })),
    ),
  ].map(withoutFloor),
}
