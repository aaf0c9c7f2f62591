// The search index. A tenant's documents keep their terms as text, which a search of that tenant scans: a list of all the
// documents that have a word would cost what every tenant has written. Sessions with no tenant are in a GIN index.
// Neither keeps the text for snippets, because the log is beside it.
import { FIXED_PLAN } from './layout-2.ts'

/** The index of layout 1 is dropped, and searches build this one. */
const TABLES = `
  DROP TABLE $schema.search_pieces, $schema.search_documents, $schema.search_pages, $schema.search_sessions;
  CREATE INDEX sessions_to_index ON $schema.sessions (tenant) WHERE NOT is_indexed AND header IS NOT NULL;
  CREATE TABLE $schema.search_states (session bigint PRIMARY KEY REFERENCES $schema.sessions ON DELETE CASCADE, state text NOT NULL);
  CREATE TABLE $schema.search_events (
    session bigint REFERENCES $schema.search_states ON DELETE CASCADE, seq bigint, time bigint NOT NULL, bytes integer NOT NULL,
    type text NOT NULL, surface text NOT NULL, terms text, unstored_text text, PRIMARY KEY (session, seq)
  );
  CREATE TABLE $schema.search_vectors (
    session bigint REFERENCES $schema.search_states ON DELETE CASCADE, seq bigint NOT NULL, terms tsvector NOT NULL
  );
  CREATE INDEX ON $schema.search_vectors (session, seq);
  CREATE INDEX ON $schema.search_vectors USING gin (terms);`

/**
 * The share lock keeps the log from being removed or replaced meanwhile, and does not hold up its writer. The session's
 * row is updated last, so that the writer waits only for the commit.
 */
const INDEX_SESSION = `
  CREATE FUNCTION $schema.index_session(
    _id text, _incarnation text, _length bigint, _tag bigint, _is_settled boolean, _expected text, _state text,
    _from bigint, _events json, _vectors json, _surface bigint[]
  ) RETURNS void LANGUAGE plpgsql ${FIXED_PLAN} AS $$
  DECLARE _key bigint;
  BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    SELECT key INTO _key FROM $schema.sessions WHERE id = _id AND incarnation = _incarnation FOR KEY SHARE;
    IF NOT FOUND THEN RETURN; END IF;
    PERFORM FROM $schema.batches WHERE session = _key AND end_seq = _length AND tag = _tag;
    IF NOT FOUND AND _length > 0 THEN RETURN; END IF;
    IF _expected IS NULL THEN
      INSERT INTO $schema.search_states VALUES (_key, _state) ON CONFLICT DO NOTHING;
    ELSE
      UPDATE $schema.search_states SET state = _state WHERE session = _key AND state = _expected;
    END IF;
    IF NOT FOUND THEN RETURN; END IF;
    DELETE FROM $schema.search_events WHERE session = _key AND seq >= _from;
    DELETE FROM $schema.search_vectors WHERE session = _key AND seq >= _from;
    INSERT INTO $schema.search_events SELECT _key, * FROM json_to_recordset(_events)
      AS (seq bigint, time bigint, bytes integer, type text, surface text, terms text, unstored text);
    INSERT INTO $schema.search_vectors SELECT _key, seq, terms::tsvector FROM json_to_recordset(_vectors) AS (seq bigint, terms text);
    IF _surface IS NOT NULL THEN
      UPDATE $schema.search_events SET surface = 'shadowed' WHERE session = _key AND surface = 'current' AND seq <> ALL (_surface);
    END IF;
    UPDATE $schema.sessions SET is_indexed = true WHERE key = _key AND length = _length AND tag = _tag AND _is_settled;
  END $$;`

/** A needle is a search phrase, written as a substring of the stored terms. The score is BM25 with the same weight for every word. */
const scanOf = (scope: string): string => `
  SELECT e.session, e.seq, scored.rank FROM $schema.sessions s CROSS JOIN LATERAL (
    SELECT * FROM $schema.search_events
    WHERE session = s.key AND (strpos(terms, _needles[1]) > 0 OR strpos(terms, _others[1]) > 0) OFFSET 0
  ) e CROSS JOIN LATERAL (
    SELECT sum(count / (count + 0.3 + e.bytes * 0.0015)) AS rank, min(count) AS least FROM (
      SELECT ((octet_length(e.terms) - octet_length(replace(e.terms, needle, ''))) / octet_length(needle)
        + coalesce((octet_length(e.terms) - octet_length(replace(e.terms, other, ''))) / octet_length(other), 0))::float8 AS count
      FROM unnest(_needles, _others) AS clause (needle, other) OFFSET 0
    ) counts
  ) scored
  WHERE ${scope} AND s.header IS NOT NULL AND (_ids IS NULL OR s.id = ANY (_ids)) AND scored.least > 0`

const VECTOR_MATCHES = `
  SELECT session, seq, sum(rank)::float8 * 50 / ln(100 + (SELECT bytes FROM $schema.search_events e WHERE (e.session, e.seq) = (m.session, m.seq))) AS rank
  FROM (
    SELECT v.session, v.seq, max(ts_rank(v.terms, q.text::tsquery)) AS rank
    FROM unnest(_queries) WITH ORDINALITY AS q (text, number) JOIN $schema.search_vectors v ON v.terms @@ q.text::tsquery
    WHERE _ids IS NULL OR v.session IN (SELECT key FROM $schema.sessions WHERE id = ANY (_ids))
    GROUP BY q.number, v.session, v.seq
  ) m GROUP BY session, seq HAVING count(*) = cardinality(_queries)`

const bestOf = (matches: string): string => `
  RETURN QUERY WITH kept AS (
    SELECT e.session, e.seq, e.time, e.type, e.surface, e.unstored_text, m.rank,
      row_number() OVER (PARTITION BY e.session ORDER BY m.rank DESC, e.seq DESC) AS place
    FROM (${matches}) m CROSS JOIN LATERAL (SELECT * FROM $schema.search_events WHERE (session, seq) = (m.session, m.seq) OFFSET 0) e
    WHERE (_types IS NULL OR e.type = ANY (_types)) AND (_surfaces IS NULL OR e.surface = ANY (_surfaces))
      AND (_seq_from IS NULL OR e.seq BETWEEN _seq_from AND _seq_to) AND (_time_from IS NULL OR e.time BETWEEN _time_from AND _time_to)
  ), best AS (
    SELECT * FROM kept WHERE place = 1 OR NOT _one_per_session ORDER BY rank DESC, time DESC, session, seq DESC LIMIT _limit
  )
  SELECT concat_ws(E'\\n', best.session, (SELECT header FROM $schema.sessions WHERE key = best.session), seq, time, type, surface, unstored_text)
  FROM best ORDER BY rank DESC, time DESC, session, seq DESC;`

/** The first clause is the one to try first. Each clause has a needle, and perhaps another that may stand for it. */
const SEARCH = `
  CREATE FUNCTION $schema.search(
    _tenant text, _needles text[], _others text[], _queries text[], _ids text[], _types text[], _surfaces text[],
    _seq_from float8, _seq_to float8, _time_from float8, _time_to float8, _one_per_session boolean, _limit integer
  ) RETURNS TABLE (fields text) LANGUAGE plpgsql STABLE ${FIXED_PLAN} AS $$
  BEGIN
    IF _tenant = '' THEN ${bestOf(VECTOR_MATCHES)}
    ELSIF _tenant IS NOT NULL THEN ${bestOf(scanOf('s.tenant = _tenant COLLATE "C"'))}
    ELSIF _ids IS NOT NULL THEN ${bestOf(`${VECTOR_MATCHES} UNION ALL ${scanOf('s.id = ANY (_ids)')}`)}
    ELSE ${bestOf(`${VECTOR_MATCHES} UNION ALL ${scanOf(`s.tenant > ''`)}`)}
    END IF;
  END $$;`

export const LAYOUT_2_SEARCH = [TABLES, INDEX_SESSION, SEARCH].join('\n')
