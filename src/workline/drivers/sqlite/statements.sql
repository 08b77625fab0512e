-- The statements that the SQL engine runs. "@" stands for the namespace's prefix, $ROW for a
-- message row's columns without history and data, and $EACH for the values of an array.
-- Indexes are named wherever an application's ANALYZE could talk the planner out of them.

-- name: has_tables
SELECT 1 FROM sqlite_master WHERE name = '@format'

-- name: version
SELECT max(version) FROM "@format"

-- name: queues
SELECT name FROM "@queues" ORDER BY name

-- name: queue
SELECT ready, delayed, blocked, claimed, failed, sent, done, runs, busy, started,
       paused_until, declared, override
FROM "@queues" WHERE name = ?

-- name: next_seq
SELECT next_seq FROM "@queues" WHERE name = ?

-- name: set_next_seq
UPDATE "@queues" SET next_seq = ? WHERE name = ?

-- name: create_queue
INSERT INTO "@queues" (name, next_seq) SELECT ?, (count(*) << 44) + 1 FROM "@queues"

-- name: tally
UPDATE "@queues"
SET ready = ready + ?, delayed = delayed + ?, blocked = blocked + ?, claimed = claimed + ?,
    failed = failed + ?, sent = sent + ?, done = done + ?, runs = runs + ?, busy = busy + ?,
    started = started + ?
WHERE name = ?

-- name: set_declared
UPDATE "@queues" SET declared = ? WHERE name = ?

-- name: set_override
UPDATE "@queues" SET override = ? WHERE name = ?

-- name: set_pause
UPDATE "@queues" SET paused_until = ? WHERE name = ?

-- name: extend_pause
UPDATE "@queues" SET paused_until = max(paused_until, ?) WHERE name = ?

-- name: insert_row
INSERT INTO "@messages" VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)

-- name: extend_run
-- Adds lines to the queue's last run while it is ready, under a second old and fits in a page.
UPDATE "@messages" SET count = count + ?4, data = CAST(data || x'0a' || ?5 AS BLOB)
WHERE seq = (SELECT max(seq) FROM "@messages" WHERE seq < ?1) AND seq + count = ?1
  AND state = 'r' AND id = '' AND history = x'' AND rank = ?2 AND since > ?3 - 1
  AND length(data) + length(?5) < 3900

-- name: delete_rows
DELETE FROM "@messages" WHERE seq IN $EACH

-- name: set_state
UPDATE "@messages" SET state = ? WHERE seq IN $EACH

-- name: rewrite_row
UPDATE "@messages" SET state = ?, id = ?, due = ?, history = ? WHERE seq = ?

-- name: rows
SELECT $ROW FROM "@messages" WHERE seq IN $EACH ORDER BY seq

-- name: whole_rows
SELECT $ROW, history, data FROM "@messages" WHERE seq IN $EACH

-- name: rows_between
SELECT $ROW, history FROM "@messages" NOT INDEXED
WHERE seq >= (SELECT coalesce(max(seq), 0) FROM "@messages" WHERE seq <= ?1)
  AND seq < ?2 AND seq + count > ?1 AND queue = ?3
ORDER BY seq

-- name: row_by_id
SELECT $ROW, history, data FROM "@messages" INDEXED BY "@messages.id" WHERE id = ? AND id <> ''

-- name: known_ids
SELECT id FROM "@messages" INDEXED BY "@messages.id" WHERE id IN $EACH AND id <> ''

-- name: next_rank
SELECT rank, since FROM "@messages" INDEXED BY "@messages.order"
WHERE queue = ? AND state = ? AND rank > ? ORDER BY rank, seq LIMIT 1

-- name: rows_after
SELECT rank, seq, count, length(data) FROM "@messages" INDEXED BY "@messages.order"
WHERE queue = ? AND state = ? AND rank = ? AND seq > ? ORDER BY seq LIMIT ?

-- name: rows_before
SELECT rank, seq, count, length(data) FROM "@messages" INDEXED BY "@messages.order"
WHERE queue = ? AND state = ? AND rank = ? AND seq < ? ORDER BY seq DESC LIMIT ?

-- name: promote
UPDATE "@messages" SET state = 'r' WHERE seq IN (
    SELECT seq FROM "@messages" INDEXED BY "@messages.due"
    WHERE queue = ? AND state = 'd' AND due <= ? ORDER BY due LIMIT ?
) RETURNING 1

-- name: first_due
SELECT min(due) FROM "@messages" INDEXED BY "@messages.due" WHERE queue = ? AND state = 'd'

-- name: overdue
SELECT count(*), min(due) FROM "@messages" INDEXED BY "@messages.due"
WHERE queue = ? AND state = 'd' AND due <= ?

-- name: keys_in_use
SELECT value FROM json_each(?1) AS wanted WHERE EXISTS (
    SELECT 1 FROM "@messages" INDEXED BY "@messages.key"
    WHERE queue = ?2 AND key = wanted.value AND key <> '' AND NOT gate
)

-- name: blocked_heads
SELECT $ROW FROM "@messages" NOT INDEXED WHERE state = 'b' AND seq IN (
    SELECT (
        SELECT seq FROM "@messages" INDEXED BY "@messages.key"
        WHERE queue = ?2 AND key = wanted.value AND key <> '' AND NOT gate ORDER BY seq LIMIT 1
    ) FROM json_each(?1) AS wanted
)

-- name: slot_rows
SELECT $ROW FROM "@messages" INDEXED BY "@messages.slot"
WHERE queue = ? AND slot IN $EACH AND slot <> '' AND NOT gate ORDER BY seq

-- name: blocked_gates
SELECT $ROW FROM "@messages" INDEXED BY "@messages.id"
WHERE id IN $EACH AND id <> '' AND gate AND state = 'b'

-- name: clear_gates
SELECT $ROW, history, data FROM "@messages" AS gates INDEXED BY "@messages.id"
WHERE id IN $EACH AND id <> '' AND gate AND state = 'b' AND NOT EXISTS (
    SELECT 1 FROM "@messages" INDEXED BY "@messages.group" WHERE grp = gates.id AND grp <> ''
) ORDER BY seq

-- name: count_members
SELECT count(*) FROM "@messages" INDEXED BY "@messages.group" WHERE grp = ? AND grp <> ''

-- name: insert_claim
INSERT INTO "@claims" (token, queue, expires, seqs, lifo, limited) VALUES (?, ?, ?, ?, ?, ?)

-- name: lock_claim
SELECT expires, seqs FROM "@claims" WHERE token = ? AND queue = ?

-- name: update_claim
UPDATE "@claims" SET seqs = ? WHERE token = ?

-- name: delete_claim
DELETE FROM "@claims" WHERE token = ?

-- name: renew
UPDATE "@claims" SET expires = ? WHERE token IN $EACH RETURNING token

-- name: claims_named
SELECT token, queue, seqs, lifo, limited FROM "@claims" WHERE token IN $EACH

-- name: claims_expired
SELECT token, queue, seqs, lifo, limited FROM "@claims" WHERE expires <= ? LIMIT 32

-- name: log_starts
INSERT INTO "@starts" VALUES (?1, ?2, ?3, ?4)
ON CONFLICT (token) DO UPDATE SET until = ?3, count = count + ?4

-- name: refund_starts
UPDATE "@starts" SET count = count - ? WHERE token = ? RETURNING 1

-- name: drop_starts
DELETE FROM "@starts" WHERE queue = ? AND until <= ? RETURNING count

-- name: first_start
SELECT until FROM "@starts" WHERE queue = ? AND count > 0 ORDER BY until LIMIT 1

-- name: write_note
INSERT INTO "@notes" (kind, name, value, expires) VALUES (?1, ?2, ?3, ?4)
ON CONFLICT (kind, name) DO UPDATE SET value = ?3, expires = ?4

-- name: notes_named
SELECT name, value FROM "@notes" WHERE kind = ? AND name IN $EACH AND +expires > ?

-- name: notes_of_kind
SELECT name, value FROM "@notes" WHERE kind = ? AND +expires > ?

-- name: any_expired_note
SELECT 1 FROM "@notes" WHERE expires <= ? LIMIT 1

-- name: drop_notes
DELETE FROM "@notes" WHERE rowid IN (SELECT rowid FROM "@notes" WHERE expires <= ? LIMIT 20000)
