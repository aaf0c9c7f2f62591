export { type DrainOptions, open, type Turnlog } from './open.ts'
export type { OpenOptions } from './options.ts'

export { textOf } from './events/content.ts'
export {
  SessionFormatUnsupportedError,
  type SessionLocation,
  SessionTooLargeError,
  SessionValidationError,
  TurnlogError,
} from './events/errors.ts'
export {
  isAppendSurfaceEvent,
  isReplacementSurfaceEvent,
  isSurfaceEvent,
  type SessionEvent,
  type SessionEventMap,
  type SessionEventType,
  type SurfaceEvent,
  type SurfaceEventType,
  type SurfaceOp,
} from './events/event.ts'
export { SESSION_FORMAT_VERSION, type SessionHeader, type SessionMeta } from './events/header.ts'
export type { JsonObject, JsonValue } from './events/json.ts'
export type { PackedRow, StorageRecord } from './events/packed-rows.ts'
export { decodeStorageRecord } from './events/row-checks.ts'
export { packChunkRuns } from './events/record-list.ts'
export type {
  AssistantMessage,
  CancelCause,
  ContentBlock,
  ContentBlockMap,
  Failure,
  ImageBlock,
  Message,
  MessageSource,
  MessageSourceMap,
  ReasoningBlock,
  RequestHeader,
  StreamChunk,
  TextBlock,
  ToolCallBlock,
  ToolResultBlock,
  TurnEndReason,
  Usage,
  UserMessage,
} from './events/shapes.ts'
export { adoptSessionEvent, snapshotSessionEvent } from './events/snapshot-event.ts'
export { isJsonValue, MAX_EVENT_BYTES, MAX_EVENT_DEPTH, snapshotJsonValue } from './events/snapshot.ts'
export { type EventTypeOptions, KNOWN_SESSION_EVENT_TYPES, registerEventType } from './events/vocabulary.ts'

export { interruptedTurnClosers, TOOL_NOT_STARTED, TOOL_OUTCOME_UNKNOWN } from './session/closers.ts'
export { SessionForkError, type SessionForkErrorCode } from './session/fork.ts'
export { canonicalHeader, foldRequestHeader, headerEquals } from './session/request-header.ts'
export { type Recovery, Session, type TornTail } from './session/session.ts'
export { deriveEventMessage, foldSurface, type SurfaceReplacement, type SurfaceView } from './session/surface.ts'

export type { Listing, StoreProblem } from './contract/backend.ts'
export type { SessionSnapshot } from './contract/log.ts'
export {
  type DamagePlace,
  SessionExistsError,
  SessionLockedError,
  SessionNotFoundError,
  SessionOwnershipLostError,
  SessionPersistenceCorruptionError,
  SessionStateError,
  SessionStorageError,
  StoreDrainingError,
} from './contract/errors.ts'
export type { BlobRef, Blobs } from './store/blobs.ts'
export type { SessionHooks } from './store/hooks.ts'
export type { PreparedSession } from './store/live-sessions.ts'
export type { RawLog, SessionPersistence } from './store/persistence.ts'
export type { SessionRef, StoredEvents } from './store/reader.ts'
export type {
  AcquireOptions,
  CreateSessionOptions,
  FollowOptions,
  PrepareSessionOptions,
  ResumeOptions,
  SessionStore,
} from './store/session-store.ts'
export type { Warning, WarningCode } from './store/warnings.ts'

export { type FileSystem, nodeFileSystem } from './backends/jsonl/file-system.ts'

export type { PageOptions } from './projections/paging.ts'
export { transcript, type TranscriptEntry, type TranscriptPage, unfinishedOutput } from './projections/transcript.ts'
export type { Compaction, CompactionSetting, CompactOptions } from './recorder/compaction.ts'
export type { SummaryRequest } from './recorder/summarize.ts'
export { providerMessages, type ProviderTarget } from './recorder/provider-messages.ts'
export { ContextOverflowError, MessageNotFoundError, ModelError, NothingToAnswerError } from './recorder/failures.ts'
export type { Model, ModelOutput, ModelRequest, Reply, SessionFiles, WholeAnswer } from './recorder/model-call.ts'
export type { Recorder } from './recorder/recorder.ts'
export type { RunOptions, RunResult, Tool } from './recorder/agent-loop.ts'
export { type ToolContext, ToolOutput, type ToolRequest } from './recorder/tool-call.ts'
export { type LoggedRequest, requestFrom } from './recorder/request.ts'
export type { RequestSettings } from './recorder/step.ts'
export type { Turn, TurnOptions } from './recorder/turn.ts'
export type { CallsToRun } from './recorder/recovery-plan.ts'
export type { InterruptedSession, Watcher, WatchOptions } from './recovery/watcher.ts'

export type { Projections } from './projections/projections.ts'
export type { ProjectionListener } from './projections/registry.ts'
export type { SessionStats } from './projections/stats-unit.ts'
export type {
  ProjectionRow,
  ProjectionRows,
  ProjectionSnapshot,
  ProjectionUnit,
  ProjectionValues,
} from './projections/unit.ts'
export type { ModelUsage } from './projections/usage-unit.ts'

export { allPromptsTitles, firstPromptTitles, type LlmTitleOptions, type TitleModel } from './titles/llm-provider.ts'
export { foldSessionTitle, type TitleSnapshot } from './projections/title-unit.ts'
export type { SessionTitles } from './titles/titles.ts'
export { SessionTitleInvalidError } from './titles/stored-titles.ts'
export type { LabelChanges } from './edits/label-changes.ts'
export type { SessionLabels } from './edits/labels.ts'
export type { EditOptions } from './edits/sender.ts'
export type { Labels } from './projections/overview-unit.ts'
export type { TitleProvider, TitleRequest } from './titles/provider-runs.ts'

export { SessionQueryError, type SessionQueryErrorCode } from './query/errors.ts'
export type { EventFilter, SearchEventFilter, SessionFilter } from './query/filters.ts'
export { highlights } from './query/matching.ts'
export type { EventRef, EventWindow, SessionQuery, TitleObservation } from './query/query.ts'
export type { EventRecord, SearchHit, SessionRecord, WithProblems } from './query/records.ts'
export type { EventSearch, SearchPage, SessionSearch } from './query/searcher.ts'
export type { SessionPageRequest } from './query/page-request.ts'
export type { SessionPage } from './query/session-pages.ts'
export type { SessionState, SessionSummary, StoreTotals, TenantTotals } from './query/summaries.ts'
export { type SessionTool, type SessionToolOptions, sessionTools } from './query/tools.ts'
export type { EventTrace, SessionTrace, SessionTree } from './query/traces.ts'

export type { PostgresPool } from './backends/postgres/connections.ts'
export type { StoreLocation } from './location.ts'
export type { OnProgress, WorkOptions } from './store/progress.ts'
export { type CopyReport, copySessions } from './maintenance/copy.ts'

export type { TelemetryRecord } from './telemetry/records.ts'
export type { TelemetryMode, TelemetryOptions } from './telemetry/settings.ts'
export type { RecordHook, SessionTelemetry } from './telemetry/telemetry.ts'
export { exportBlobs } from './maintenance/carry-blobs.ts'
export { diagnose, type Fault } from './maintenance/doctor.ts'
export { type ExportOptions, exportSession } from './maintenance/export.ts'
export { type ImportReport, importSession } from './maintenance/import.ts'
export { migrate } from './maintenance/migrate.ts'
export { pruneSessions, type RemovalReport, removeSessions } from './maintenance/remove.ts'
export { type RepairOptions, type RepairReport, repairSession } from './maintenance/repair.ts'
export { type AssignmentReport, assignTenant, removeTenant } from './maintenance/tenants.ts'
export { moveSession, vacuum, type VacuumReport } from './maintenance/rewrite.ts'
export { eraseMessage, eraseText, eraseTextEverywhere } from './maintenance/erase/erase.ts'
export { type EraseOptions, ErasureIncompleteError, type ErasureReport } from './maintenance/erase/erasure.ts'
export type { SessionErasure } from './maintenance/erase/session.ts'

export {
  exportChat,
  type ExportChatOptions,
  exportChats,
  type ExportChatsOptions,
  type ExportedChat,
} from './formats/export.ts'
export type { ChatFormat } from './formats/formats.ts'
export { type ChatToImport, importChat, type ImportedChat } from './formats/import.ts'
export { type ChatImportReport, importChats, type ImportChatsOptions } from './formats/import-many.ts'
