// The calls that a request waits for are functions. Each takes one round trip, and the server caches its plans, which a
// prepared statement would not do through a transaction pooler.
import { UNSUMMARISED } from '../rows/tables.ts'

/** One plan serves every tenant and every size of table, so it must not be chosen by what the table holds today. */
export const FIXED_PLAN = 'SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off'

/** Adding a column with a constant default rewrites no row. The summaries of old rows are filled in afterwards, one by one. */
const TABLES = `
  ALTER TABLE $schema.sessions
    ADD tag bigint NOT NULL DEFAULT 0,
    ADD last_activity bigint NOT NULL DEFAULT ${UNSUMMARISED},
    ADD in_turn boolean NOT NULL DEFAULT false,
    ADD unfinished_turn integer NOT NULL DEFAULT 0,
    ADD is_indexed boolean NOT NULL DEFAULT false,
    ADD tenant text COLLATE "C" NOT NULL DEFAULT '',
    ADD labels jsonb,
    ADD summary text,
    SET (fillfactor = 80);
  CREATE INDEX sessions_by_activity ON $schema.sessions (last_activity, id COLLATE "C") WHERE header IS NOT NULL;
  CREATE INDEX sessions_by_tenant ON $schema.sessions (tenant, last_activity, id COLLATE "C") WHERE header IS NOT NULL;
  CREATE INDEX sessions_unfinished ON $schema.sessions (last_activity) WHERE unfinished_turn > 0;
  CREATE INDEX sessions_with_parent ON $schema.sessions (tenant) WHERE header LIKE '%"parentSession":%';
  ALTER TABLE $schema.batches ADD tag bigint NOT NULL DEFAULT 0, ADD turns integer NOT NULL DEFAULT 1;
  DROP INDEX $schema.blob_holders_hash_idx;
  ALTER TABLE $schema.blob_holders ALTER holder TYPE text COLLATE "C";
  CREATE INDEX blob_holders_by_hash ON $schema.blob_holders (hash, holder);
  CREATE TABLE $schema.intents (token text PRIMARY KEY, kind text NOT NULL, id text NOT NULL, tenant_key text NOT NULL);
  CREATE TABLE $schema.letters (token text COLLATE "C" PRIMARY KEY, id text NOT NULL, body text NOT NULL);`

/** A process of layout 1 may still be running, and this is the function that it writes with. */
const REFUSE_OLD_RELEASE = `
  DROP FUNCTION $schema.append;
  CREATE FUNCTION $schema.append(
    bigint, bigint, bigint, boolean, integer, bigint, bigint, bigint, bigint[], integer[], bytea,
    text DEFAULT NULL, text DEFAULT NULL, bigint DEFAULT NULL, text DEFAULT NULL
  ) RETURNS boolean LANGUAGE plpgsql AS $$
  BEGIN
    RAISE 'a newer release has migrated this store; upgrade turnlog in this process';
  END $$;`

/**
 * It returns false if the fence or the length is not as the writer thinks. An attempt whose answer was lost may have been
 * stored, or may still be on its way: a later one replaces it, and one that arrives late is turned away.
 */
const APPEND_BATCH = `
  CREATE FUNCTION $schema.append_batch(
    _key bigint, _fence bigint, _attempt bigint, _is_retry boolean, _lease_ms integer,
    _expected bigint, _length bigint, _size bigint, _tag bigint, _seqs bigint[], _offsets integer[], _turns integer[], _bodies bytea,
    _last_activity bigint, _in_turn boolean, _labels jsonb, _summary text, _unfinished_turn integer,
    _header text DEFAULT NULL, _incarnation text DEFAULT NULL, _tenant text DEFAULT NULL, _parent bigint DEFAULT NULL,
    _parent_incarnation text DEFAULT NULL, _parent_length bigint DEFAULT NULL, _parent_tag bigint DEFAULT NULL
  ) RETURNS boolean LANGUAGE plpgsql AS $$
  BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN PERFORM set_config('synchronous_commit', 'on', true); END IF;
    IF _parent IS NOT NULL THEN
      PERFORM FROM $schema.sessions WHERE key = _parent AND incarnation = _parent_incarnation FOR KEY SHARE;
      IF NOT FOUND THEN RETURN false; END IF;
      PERFORM FROM $schema.batches WHERE session = _parent AND end_seq = _parent_length AND tag = _parent_tag;
      IF NOT FOUND THEN RETURN false; END IF;
    END IF;
    UPDATE $schema.sessions
      SET length = _length, size = _size, tag = _tag, attempt = _attempt,
        lease_ends = clock_timestamp() + _lease_ms * interval '1 ms',
        last_activity = _last_activity, in_turn = _in_turn, labels = _labels, summary = _summary, is_indexed = false,
        unfinished_turn = coalesce(_unfinished_turn, unfinished_turn),
        header = coalesce(_header, header), incarnation = coalesce(_incarnation, incarnation), tenant = coalesce(_tenant, tenant)
      WHERE key = _key AND fence = _fence AND attempt < _attempt AND (length = _expected OR _is_retry AND length > _expected);
    IF NOT FOUND THEN RETURN false; END IF;
    IF _is_retry THEN DELETE FROM $schema.batches WHERE session = _key AND end_seq > _expected; END IF;
    IF _parent IS NOT NULL THEN
      INSERT INTO $schema.batches
        SELECT _key, end_seq, first_seq, body, tag, turns FROM $schema.batches WHERE session = _parent AND end_seq <= _seqs[1];
    END IF;
    FOR i IN 2 .. cardinality(_seqs) LOOP
      INSERT INTO $schema.batches VALUES (
        _key, _seqs[i], _seqs[i - 1], substring(_bodies FROM _offsets[i - 1] + 1 FOR _offsets[i] - _offsets[i - 1]), _tag, _turns[i - 1]
      );
    END LOOP;
    RETURN true;
  END $$;`

/**
 * The first row describes the session, and each other row is a batch. `fields` holds values that have no line break,
 * one to a line.
 */
const LOG_ROWS = 'RETURNS TABLE (fields text, body bytea) LANGUAGE plpgsql'
const SESSION_FIELDS = `s.key, s.header, s.incarnation, s.length, s.size, s.tag, s.lease_ends > clock_timestamp()`
const BATCH_ROW = `concat_ws(E'\\n', b.first_seq, b.end_seq, b.tag), b.body`

/** A session with its snapshot, and the first of the batches that come after that. */
const OPEN_LOG = `
  CREATE FUNCTION $schema.open_log(_id text) ${LOG_ROWS} STABLE ${FIXED_PLAN} AS $$
  DECLARE s $schema.sessions; c $schema.checkpoints; surface text;
  BEGIN
    SELECT * INTO s FROM $schema.sessions WHERE id = _id;
    IF s.header IS NULL THEN RETURN; END IF;
    SELECT * INTO c FROM $schema.checkpoints WHERE session = s.key;
    IF FOUND THEN SELECT string_agg(nodes, '' ORDER BY seq) INTO surface FROM $schema.surfaces WHERE session = s.key; END IF;
    fields := concat_ws(E'\\n', ${SESSION_FIELDS}, coalesce(s.summary, ''), c.seq, c.state, surface);
    RETURN NEXT;
    RETURN QUERY SELECT ${BATCH_ROW} FROM $schema.batches b
      WHERE session = s.key AND end_seq > coalesce(c.seq, 0) AND octet_length(b.body) < 262144 ORDER BY end_seq LIMIT 256;
  END $$;`

/**
 * Takes the lease, and gives the row's key and then what `open_log` gives. It gives nothing if someone else has the
 * lease, or if the session is another tenant's. A session that is not stored yet gets a row with no header.
 */
const LOCK_LOG = `
  CREATE FUNCTION $schema.lock_log(_id text, _fence bigint, _lease_ms integer, _tenant text) ${LOG_ROWS} AS $$
  DECLARE is_stored boolean;
  BEGIN
    INSERT INTO $schema.sessions AS s (id, fence, lease_ends) VALUES (_id, _fence, clock_timestamp() + _lease_ms * interval '1 ms')
      ON CONFLICT (id) DO UPDATE SET
        fence = _fence, attempt = CASE s.fence WHEN _fence THEN s.attempt ELSE 0 END, lease_ends = excluded.lease_ends
      WHERE (s.lease_ends < clock_timestamp() OR s.fence = _fence) AND (_tenant IS NULL OR s.header IS NULL OR s.tenant = _tenant)
      RETURNING key::text, header IS NOT NULL INTO fields, is_stored;
    IF NOT FOUND THEN RETURN; END IF;
    RETURN NEXT;
    IF is_stored THEN RETURN QUERY SELECT * FROM $schema.open_log(_id); END IF;
  END $$;`

/** The commit need not wait for the disk: if it is lost, the lease runs out by itself. */
const RELEASE_LOG = `
  CREATE FUNCTION $schema.release_log(_key bigint, _fence bigint) RETURNS void LANGUAGE plpgsql AS $$
  BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    UPDATE $schema.sessions SET lease_ends = '-infinity', fence = 0 WHERE key = _key AND fence = _fence AND header IS NOT NULL;
    IF NOT FOUND THEN DELETE FROM $schema.sessions WHERE key = _key AND fence = _fence; END IF;
  END $$;`

/** A session, and the batches that hold its last turns before a seq. */
const READ_TAIL = `
  CREATE FUNCTION $schema.read_tail(_id text, _before bigint, _turns integer) ${LOG_ROWS} STABLE ${FIXED_PLAN} AS $$
  DECLARE s $schema.sessions; b record; batches integer := 0;
  BEGIN
    SELECT * INTO s FROM $schema.sessions WHERE id = _id;
    IF s.header IS NULL THEN RETURN; END IF;
    fields := concat_ws(E'\\n', ${SESSION_FIELDS});
    RETURN NEXT;
    IF _before < s.length THEN
      SELECT min(end_seq) INTO _before FROM $schema.batches WHERE session = s.key AND end_seq >= _before;
    END IF;
    FOR b IN SELECT * FROM $schema.batches WHERE session = s.key AND end_seq <= _before ORDER BY end_seq DESC LOOP
      fields := b.first_seq || E'\\n' || b.end_seq || E'\\n' || b.tag;
      body := b.body;
      RETURN NEXT;
      _turns := _turns - b.turns;
      batches := batches + 1;
      EXIT WHEN _turns <= 0 OR batches = 8192;
    END LOOP;
  END $$;`

export const SUMMARY_FIELDS = `concat_ws(E'\\n', ${SESSION_FIELDS}, coalesce(s.summary, ''), s.last_activity)`

/** Headers are JSON that we wrote, in which a quote inside a string is escaped, so a key can be found as text. */
const pageOf = (scope: string): string => `
  RETURN QUERY SELECT ${SUMMARY_FIELDS} FROM $schema.sessions s
    WHERE ${scope} AND header IS NOT NULL AND (last_activity, id COLLATE "C") < (_before_time, _before_id)
      AND (_subagents OR strpos(header, '"origin":"subagent"') = 0)
      AND (_parent IS NULL OR CASE _parent WHEN 'null' THEN strpos(header, '"parentSession":') = 0 ELSE strpos(header, '"parentSession":' || _parent) > 0 END)
      AND (summary IS NULL OR (_in_turn IS NULL OR in_turn = _in_turn)
        AND (_has_owner IS NULL OR (lease_ends > clock_timestamp()) = _has_owner)
        AND (_labels IS NULL OR labels @> _labels) AND (_absent IS NULL OR labels IS NULL OR NOT labels ?| _absent))
    ORDER BY last_activity DESC, id COLLATE "C" DESC LIMIT _limit;`

const PAGE_SESSIONS = `
  CREATE FUNCTION $schema.page_sessions(
    _tenant text, _before_time bigint, _before_id text, _limit integer, _subagents boolean,
    _parent text, _in_turn boolean, _has_owner boolean, _labels jsonb, _absent text[]
  ) RETURNS TABLE (fields text) LANGUAGE plpgsql STABLE ${FIXED_PLAN} SET enable_sort = off AS $$
  BEGIN
    IF _tenant IS NULL THEN ${pageOf('true')} ELSE ${pageOf('tenant = _tenant COLLATE "C"')} END IF;
  END $$;`

/** A plain index scan marks the entries of finished turns as dead, so that later polls skip them. A bitmap scan would not. */
const UNFINISHED_TURNS = `
  CREATE FUNCTION $schema.unfinished_turns(_since bigint)
  RETURNS TABLE (id text, turn integer) LANGUAGE plpgsql STABLE ${FIXED_PLAN} SET enable_bitmapscan = off AS $$
  BEGIN
    RETURN QUERY SELECT s.id::text, s.unfinished_turn FROM $schema.sessions s
      WHERE s.unfinished_turn > 0 AND s.last_activity >= _since AND s.lease_ends < clock_timestamp() ORDER BY s.last_activity;
  END $$;`

export const LAYOUT_2 = [
  TABLES,
  REFUSE_OLD_RELEASE,
  APPEND_BATCH,
  OPEN_LOG,
  LOCK_LOG,
  RELEASE_LOG,
  READ_TAIL,
  PAGE_SESSIONS,
  UNFINISHED_TURNS,
].join('\n')
