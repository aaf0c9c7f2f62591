import { messageOf } from '../events/errors.ts'
import type { Turnlog } from '../open.ts'
import type { SessionRef } from '../store/reader.ts'
import { diagnose, type Fault } from '../maintenance/doctor.ts'
import { type RepairReport, repairSession } from '../maintenance/repair.ts'
import { findId, findIdToChange, findRef } from './names.ts'
import { oneLine, print, printJson, tell } from './output.ts'
import { withProgress } from './progress.ts'
import { checkStoreExists, type CommonFlags, withLocation } from './store.ts'

interface DoctorFlags extends CommonFlags {
  readonly repair?: boolean
  readonly dryRun?: boolean
  readonly force?: boolean
  readonly ignoreType?: string[]
}

function printFault({ path, place, cause, remedy }: Fault): void {
  const where = Object.entries(place).map(([unit, number]) => `${unit === 'offset' ? 'byte' : unit} ${number}`)
  print(oneLine([path, ...where].join(', ')), 'bold')
  print(`  ${oneLine(cause)}\n  Remedy: ${remedy}\n`)
}

function printRepair({ sessionId, changes, losses, keptAt }: RepairReport, dryRun: boolean | undefined): void {
  print(oneLine(`${sessionId}${dryRun ? ' (the plan; nothing was changed)' : ''}`), 'bold')
  for (const change of changes) print(`  ${oneLine(change)}`)
  for (const loss of losses) print(`  Lost: ${oneLine(loss)}`, 'red')
  print(
    `${losses.length === 0 ? '  No event is lost.\n' : ''}${keptAt ? `  The original bytes are in ${oneLine(keptAt)}\n` : ''}`,
  )
}

async function repairAll(log: Turnlog, faults: readonly Fault[], flags: DoctorFlags): Promise<RepairReport[]> {
  const isMendable = ({ kind }: Fault): boolean =>
    kind === 'damaged' || kind === 'torn-tail' || (kind === 'unknown-type' && !!flags.ignoreType)
  const ids = [...new Set(faults.filter(isMendable).map(({ sessionId }) => sessionId!))]
  const reports: RepairReport[] = []
  await withProgress('repaired', async (onProgress) => {
    for (const [done, id] of ids.entries()) {
      onProgress({ done, total: ids.length })
      await repairSession(log, id, { dryRun: flags.dryRun, force: flags.force, ignoreTypes: flags.ignoreType }).then(
        (report) => reports.push(report),
        (error: unknown) => tell(messageOf(error)),
      )
    }
  })
  return reports
}

export function doctor(name: string | undefined, flags: DoctorFlags): Promise<void> {
  const repairs = flags.repair || flags.dryRun
  return withLocation(flags, async (log) => {
    if (name === undefined) await checkStoreExists(log)
    const refs: SessionRef[] | undefined =
      name === undefined ? undefined : [await (flags.dryRun ? findId : repairs ? findIdToChange : findRef)(log, name)]
    const { checked, faults: found } = await withProgress('checked', (onProgress) =>
      diagnose(log, { refs, onProgress }),
    )
    const repaired = repairs ? await repairAll(log, found, flags) : []
    const mended = flags.dryRun ? [] : repaired.map(({ sessionId }) => sessionId)
    const faults = [
      ...found.filter(
        ({ sessionId, kind }) => kind === 'ignored' || kind === 'unfinished' || !mended.includes(sessionId!),
      ),
      ...(await diagnose(log, { refs: mended })).faults,
    ]
    if (flags.json) printJson({ checked, faults, repaired })
    else {
      for (const report of repaired) printRepair(report, flags.dryRun)
      faults.forEach(printFault)
      print(`Sessions checked: ${checked}.${repairs ? ` Repaired: ${mended.length}.` : ''} Faults: ${faults.length}.`)
    }
    if (faults.length > 0) throw new Error(`faults found: ${faults.length}; each is listed with its remedy`)
  })
}
