-- SQLite's own statements, in the notation of ../sql/statements.sql.
--
-- Single sends are appended to their queue's last run, and not counted until it is sealed, so that
-- each syncs one page. $UNCOUNTED is how many messages of a queue's row that leaves out.

-- name: has_tables
SELECT 1 FROM sqlite_master WHERE name = '@format'

-- name: queues
SELECT name FROM "@queues" ORDER BY name

-- name: queue
SELECT ready + $UNCOUNTED, delayed, blocked, claimed, failed, sent + $UNCOUNTED, done, runs, busy,
       started, paused_until, declared, override
FROM "@queues" WHERE name = ?

-- name: next_seq
SELECT next_seq FROM "@queues" WHERE name = ?

-- name: set_next_seq
UPDATE "@queues" SET next_seq = ? WHERE name = ?

-- name: create_queue
INSERT INTO "@queues" (name, next_seq) SELECT ?, (count(*) << 44) + 1 FROM "@queues" WHERE true
ON CONFLICT DO NOTHING

-- name: tally
UPDATE "@queues"
SET ready = ready + ?, delayed = delayed + ?, blocked = blocked + ?, claimed = claimed + ?,
    failed = failed + ?, sent = sent + ?, done = done + ?, runs = runs + ?, busy = busy + ?,
    started = started + ?
WHERE name = ?

-- name: insert_row
INSERT INTO "@messages" VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)

-- name: extend_run
-- Adds lines to the queue's last run while it is ready, under a second old and fits in a page.
UPDATE "@messages" SET count = count + ?4, data = CAST(data || x'0a' || ?5 AS BLOB)
WHERE seq = (
    SELECT max(seq) FROM "@messages" WHERE seq < (SELECT next_seq FROM "@queues" WHERE name = ?1)
)
  AND seq + count >= (SELECT next_seq FROM "@queues" WHERE name = ?1)
  AND state = 'r' AND id = '' AND history = x'' AND rank = ?2 AND since > ?3 - 1
  AND length(data) + length(?5) < 3900

-- name: seal
UPDATE "@queues"
SET next_seq = next_seq + $UNCOUNTED, ready = ready + $UNCOUNTED, sent = sent + $UNCOUNTED
WHERE name = ? AND $UNCOUNTED

-- name: rewrite_row
UPDATE "@messages" SET state = ?, id = ?, due = ?, history = ? WHERE seq = ?

-- name: rows_between
SELECT $ROW, history FROM "@messages" NOT INDEXED
WHERE seq >= (SELECT coalesce(max(seq), 0) FROM "@messages" WHERE seq <= ?1)
  AND seq < ?2 AND seq + count > ?1 AND queue = ?3
ORDER BY seq

-- name: promote
UPDATE "@messages" SET state = 'r' WHERE seq IN (
    SELECT seq FROM "@messages" INDEXED BY "@messages.due"
    WHERE queue = ? AND state = 'd' AND due <= ? ORDER BY due LIMIT ?
) RETURNING 1

-- name: keys_in_use
SELECT value FROM json_each(?1) AS wanted WHERE EXISTS (
    SELECT 1 FROM "@messages" INDEXED BY "@messages.key"
    WHERE queue = ?2 AND key = wanted.value AND key <> '' AND NOT gate
)

-- name: unblock_heads
UPDATE "@messages" NOT INDEXED SET state = CASE WHEN due > ?3 THEN 'd' ELSE 'r' END
WHERE state = 'b' AND seq IN (
    SELECT (
        SELECT seq FROM "@messages" INDEXED BY "@messages.key"
        WHERE queue = ?2 AND key = wanted.value AND key <> '' AND NOT gate ORDER BY seq LIMIT 1
    ) FROM json_each(?1) AS wanted
) RETURNING state

-- name: write_note
INSERT INTO "@notes" (kind, name, value, expires) VALUES (?1, ?2, ?3, ?4)
ON CONFLICT (kind, name) DO UPDATE SET value = ?3, expires = ?4

-- name: notes_named
SELECT name, value FROM "@notes" WHERE kind = ? AND name IN $EACH AND expires + 0 > ?

-- name: drop_notes
DELETE FROM "@notes" WHERE rowid IN (SELECT rowid FROM "@notes" WHERE expires <= ? LIMIT 20000)

-- name: create_format
CREATE TABLE IF NOT EXISTS "@format" (version INTEGER NOT NULL)

-- name: lock_tables
-- It changes nothing, but takes the write lock.
DELETE FROM "@format" WHERE 0
