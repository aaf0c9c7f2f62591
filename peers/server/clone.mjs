import { sql } from '../../test/support/postgres.js'

/**
 * Makes a store many times larger by copying its users' rows under new names, because recording 200,000 chats would take
 * a quarter of an hour. The first five copies all go to the tenant `wide`.
 */
export function cloneChats(location, copies) {
  const sessionKey = 'session + n * 1e7'
  return sql(
    location,
    `SET search_path = turnlog;
    CREATE TEMP TABLE copies AS SELECT n, key AS session FROM generate_series(1, ${copies}) n, sessions WHERE id <> 'long';
    INSERT INTO sessions (key, id, header, tenant, incarnation, length, size, tag, last_activity, is_indexed, summary, fence, lease_ends)
      OVERRIDING SYSTEM VALUE
      SELECT ${sessionKey}, new_id, replace(replace(header, to_json(id)::text, to_json(new_id)::text), to_json(tenant)::text, to_json(new_tenant)::text),
        new_tenant, gen_random_uuid(), length, size, tag, last_activity - n, is_indexed, summary, 0, '-infinity'
      FROM copies JOIN sessions ON key = session,
        LATERAL (SELECT id || '.' || n AS new_id, CASE WHEN n <= 5 THEN 'wide' ELSE tenant || '.' || n END AS new_tenant) names;
    INSERT INTO batches SELECT ${sessionKey}, end_seq, first_seq, body, tag, turns FROM copies JOIN batches USING (session) ORDER BY 1, 2;
    INSERT INTO search_states SELECT ${sessionKey}, state FROM copies JOIN search_states USING (session);
    INSERT INTO search_events SELECT ${sessionKey}, seq, time, bytes, type, surface, terms FROM copies JOIN search_events USING (session) ORDER BY 1, 2`,
  )
}
