// Ids and JSON are text, and events are compressed bytes, because jsonb rejects NUL and reorders keys.

export const LAYOUT_1 = `
  CREATE SEQUENCE $schema.fences;
  CREATE TABLE $schema.sessions (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text NOT NULL UNIQUE,
    header text,
    incarnation text,
    length bigint NOT NULL DEFAULT 0,
    size bigint NOT NULL DEFAULT 0,
    owner text,
    fence bigint NOT NULL,
    attempt bigint NOT NULL DEFAULT 0,
    lease_ends timestamptz NOT NULL
  ) WITH (fillfactor = 50);
  CREATE TABLE $schema.batches (
    session bigint NOT NULL, end_seq bigint NOT NULL, first_seq bigint NOT NULL, body bytea NOT NULL,
    PRIMARY KEY (session, end_seq)
  );
  ALTER TABLE $schema.batches ALTER body SET STORAGE EXTERNAL;
  CREATE TABLE $schema.checkpoints (
    session bigint PRIMARY KEY REFERENCES $schema.sessions ON DELETE CASCADE, seq bigint NOT NULL, state text NOT NULL
  );
  CREATE TABLE $schema.surfaces (
    session bigint REFERENCES $schema.checkpoints ON DELETE CASCADE, seq bigint, nodes text NOT NULL,
    PRIMARY KEY (session, seq)
  );
  ALTER TABLE $schema.surfaces ALTER nodes SET STORAGE EXTERNAL;
  CREATE TABLE $schema.notes (
    id text REFERENCES $schema.sessions (id) ON DELETE CASCADE, kind text, value text NOT NULL, PRIMARY KEY (id, kind)
  );
  CREATE TABLE $schema.blobs (hash text PRIMARY KEY, bytes bytea NOT NULL);
  CREATE TABLE $schema.blob_holders (holder text, hash text, PRIMARY KEY (holder, hash));
  CREATE INDEX ON $schema.blob_holders (hash);

  -- One round trip for a batch, with its plans cached by the server. It returns false if the fence or the length is not as
  -- the writer thinks. An attempt whose answer was lost may have been stored, or may still be on its way: a later one
  -- replaces it, and one that arrives late is turned away.
  CREATE FUNCTION $schema.append(
    _key bigint, _fence bigint, _attempt bigint, _is_retry boolean, _lease_ms integer,
    _expected bigint, _length bigint, _size bigint, _seqs bigint[], _offsets integer[], _bodies bytea,
    _header text DEFAULT NULL, _incarnation text DEFAULT NULL, _parent bigint DEFAULT NULL, _parent_incarnation text DEFAULT NULL
  ) RETURNS boolean LANGUAGE plpgsql AS $$
  BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN PERFORM set_config('synchronous_commit', 'on', true); END IF;
    IF _parent IS NOT NULL THEN
      PERFORM FROM $schema.sessions WHERE key = _parent AND incarnation = _parent_incarnation FOR KEY SHARE;
      IF NOT FOUND THEN RETURN false; END IF;
    END IF;
    UPDATE $schema.sessions
      SET length = _length, size = _size, attempt = _attempt, lease_ends = clock_timestamp() + _lease_ms * interval '1 ms',
        header = coalesce(_header, header), incarnation = coalesce(_incarnation, incarnation)
      WHERE key = _key AND fence = _fence AND attempt < _attempt AND (length = _expected OR _is_retry AND length > _expected);
    IF NOT FOUND THEN RETURN false; END IF;
    IF _is_retry THEN DELETE FROM $schema.batches WHERE session = _key AND end_seq > _expected; END IF;
    IF _parent IS NOT NULL THEN
      INSERT INTO $schema.batches SELECT _key, end_seq, first_seq, body FROM $schema.batches WHERE session = _parent AND end_seq <= _seqs[1];
    END IF;
    FOR i IN 2 .. cardinality(_seqs) LOOP
      INSERT INTO $schema.batches VALUES (_key, _seqs[i], _seqs[i - 1], substring(_bodies FROM _offsets[i - 1] + 1 FOR _offsets[i] - _offsets[i - 1]));
    END LOOP;
    RETURN true;
  END $$;

  CREATE TABLE $schema.search_sessions (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id text NOT NULL UNIQUE, revision text NOT NULL, state text
  );
  CREATE TABLE $schema.search_pages (
    session bigint REFERENCES $schema.search_sessions ON DELETE CASCADE, first_seq bigint, body bytea NOT NULL,
    PRIMARY KEY (session, first_seq)
  );
  ALTER TABLE $schema.search_pages ALTER body SET STORAGE EXTERNAL;
  CREATE TABLE $schema.search_documents (
    session bigint REFERENCES $schema.search_sessions ON DELETE CASCADE, seq bigint, type text NOT NULL, time bigint NOT NULL,
    surface text NOT NULL, page bigint NOT NULL, starts integer NOT NULL, ends integer NOT NULL, PRIMARY KEY (session, seq)
  );
  CREATE TABLE $schema.search_pieces (
    session bigint REFERENCES $schema.search_sessions ON DELETE CASCADE, seq bigint NOT NULL, terms tsvector NOT NULL
  );
  CREATE INDEX ON $schema.search_pieces (session, seq);
  CREATE INDEX ON $schema.search_pieces USING gin (terms);`
