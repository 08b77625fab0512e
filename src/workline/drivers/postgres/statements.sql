-- PostgreSQL's own statements, in the notation of ../sql/statements.sql. Many rows travel as one
-- JSON array, which has bytes in base64 and null for infinity.

-- name: survey
SELECT $IDENTITY, current_setting('server_encoding'),
       EXISTS (SELECT FROM pg_namespace WHERE nspname = ?1),
       EXISTS (SELECT FROM pg_tables WHERE schemaname = ?1 AND tablename = 'format')

-- name: risks
SELECT current_setting('fsync') = 'off', current_setting('autovacuum') = 'off'

-- name: settle_in
-- Each setting ends with the transaction. The timeouts free the locks of a client that has stalled.
SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
       set_config('enable_sort', 'off', true), set_config('jit', 'off', true),
       set_config('plan_cache_mode', 'force_generic_plan', true),
       set_config('idle_in_transaction_session_timeout', '2s', true),
       set_config('tcp_user_timeout', '4s', true), set_config('statement_timeout', '8s', true),
       set_config('synchronous_commit', CASE WHEN ? THEN $SYNCHRONOUS ELSE 'off' END, true)

-- name: look_around
-- Not min and max, which read every row if the planner believes that there are few.
SELECT $NOW, (SELECT seq FROM "@inbox" ORDER BY seq LIMIT 1),
       (SELECT seq FROM "@inbox" ORDER BY seq DESC LIMIT 1)

-- name: wait_for_locks
SELECT CASE WHEN sole THEN pg_advisory_xact_lock(id) ELSE pg_advisory_xact_lock_shared(id) END
FROM unnest(?::bigint[], ?::boolean[]) AS wanted (id, sole)

-- name: try_locks
SELECT bool_and(
    CASE WHEN sole THEN pg_try_advisory_xact_lock(id) ELSE pg_try_advisory_xact_lock_shared(id) END
) FROM unnest(?::bigint[], ?::boolean[]) AS wanted (id, sole)

-- name: wake
SELECT pg_notify(?, ?)

-- name: send_run
SELECT "@send_run"(?, ?, ?, ?)

-- name: take_inbox
DELETE FROM "@inbox" WHERE seq = ANY (ARRAY(
    SELECT seq FROM (
        SELECT seq, sum(length(data)) OVER (ORDER BY seq) - length(data) AS ahead
        FROM "@inbox" ORDER BY seq LIMIT 1000
    ) AS first WHERE ahead < 4194304
)) RETURNING *

-- name: inbox_counts
SELECT queue, sum(count) FROM "@inbox" GROUP BY queue

-- name: identify
SELECT $IDENTITY

-- name: join_inbox
WITH stored AS (
    INSERT INTO "@inbox"
    SELECT nextval('"@seqs"'), queue, state, rank, count, $NOW + due, $NOW + due, id, key, slot,
           coalesce(hold, 'Infinity'), "group", gate, decode(history, 'base64'),
           decode(data, 'base64')
    FROM $UNPACKED RETURNING queue
)
SELECT pg_notify('$CHANNEL', queue), set_config('synchronous_commit', $SYNCHRONOUS, true)
FROM stored GROUP BY queue

-- name: holders
SELECT coalesce(
    (SELECT id FROM "@messages" WHERE queue = sent.queue AND slot = sent.slot
        AND slot <> '' AND NOT gate AND state <> 'f' LIMIT 1),
    (SELECT convert_from(value, 'UTF8') FROM "@notes"
        WHERE kind = 'hold' AND name = sent.queue || ' ' || sent.slot AND expires + 0 > $NOW),
    (SELECT id FROM "@inbox" WHERE queue = sent.queue AND slot = sent.slot AND NOT gate
        ORDER BY $SEQ LIMIT 1),
    ''
) FROM $UNPACKED

-- name: queues
SELECT name FROM "@queues" UNION SELECT queue FROM "@totals" ORDER BY 1

-- name: queue
SELECT sums.*, coalesce(paused_until, 0), declared, override FROM (
    SELECT coalesce(sum(ready), 0)::bigint, coalesce(sum(delayed), 0)::bigint,
           coalesce(sum(blocked), 0)::bigint, coalesce(sum(claimed), 0)::bigint,
           coalesce(sum(failed), 0)::bigint, coalesce(sum(sent), 0)::bigint,
           coalesce(sum(done), 0)::bigint, coalesce(sum(runs), 0)::bigint,
           coalesce(sum(busy), 0), coalesce(sum(started), 0)::bigint
    FROM "@totals" WHERE queue = ?1
) AS sums LEFT JOIN "@queues" ON name = ?1

-- name: create_queue
INSERT INTO "@queues" (name) VALUES (?) ON CONFLICT DO NOTHING

-- name: tally
SELECT "@tally"(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)

-- name: allocate
SELECT nextval('"@seqs"') FROM generate_series(1, ?)

-- name: insert_rows
INSERT INTO "@messages"
SELECT seq, queue, state, rank, count, coalesce(since, 'Infinity'), coalesce(due, 'Infinity'), id,
       key, slot, coalesce(hold, 'Infinity'), "group", gate, decode(history, 'base64'),
       decode(data, 'base64')
FROM $UNPACKED

-- name: rewrite_row
SELECT "@rewrite_rows"(?)

-- name: first_ready
SELECT * FROM "@first_ready"(?, ?, ?, ?)

-- name: rows_between
SELECT $ROW, history FROM "@messages"
WHERE seq >= coalesce((SELECT seq FROM "@messages" WHERE seq <= ?1 ORDER BY seq DESC LIMIT 1), 0)
  AND seq < ?2 AND seq + count > ?1 AND queue = ?3
ORDER BY seq FOR UPDATE

-- name: promote
WITH due AS MATERIALIZED (
    SELECT seq FROM "@messages" WHERE queue = ? AND $BY_DUE AND due <= ?
    ORDER BY due LIMIT ? FOR UPDATE SKIP LOCKED
)
UPDATE "@messages" SET state = 'r' WHERE seq = ANY (ARRAY(SELECT seq FROM due)) RETURNING 1

-- name: keys_in_use
SELECT wanted FROM unnest(?1::text[]) AS wanted WHERE (
    SELECT 1 FROM "@messages" WHERE queue = ?2 AND key = wanted AND key <> '' AND NOT gate LIMIT 1
) IS NOT NULL

-- name: unblock_heads
UPDATE "@messages" SET state = CASE WHEN due > ?3 THEN 'd' ELSE 'r' END
WHERE state = 'b' AND seq = ANY (ARRAY(
    SELECT (
        SELECT seq FROM "@messages" WHERE queue = ?2 AND key = wanted AND key <> '' AND NOT gate
        ORDER BY $SEQ LIMIT 1
    ) FROM unnest(?1::text[]) AS wanted
)) RETURNING state

-- name: write_note
INSERT INTO "@notes" (kind, name, value, expires)
SELECT DISTINCT ON (1, 2) v->>0, v->>1, decode(v->>2, 'base64'), coalesce(v->>3, 'Infinity')::float8
FROM jsonb_array_elements(?) WITH ORDINALITY AS notes (v, place) ORDER BY 1, 2, place DESC
ON CONFLICT (kind, name) DO UPDATE SET value = excluded.value, expires = excluded.expires

-- name: notes_named
SELECT note.* FROM unnest(?2::text[]) AS wanted, LATERAL (
    SELECT name, value FROM "@notes" WHERE kind = ?1 AND name = wanted AND expires + 0 > ?3 LIMIT 1
) AS note

-- name: drop_notes
DELETE FROM "@notes" WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM "@notes" WHERE expires <= ? LIMIT 20000 FOR UPDATE SKIP LOCKED
))
