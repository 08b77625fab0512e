-- The statements that all databases share. Each database has a file with the others, and says what
-- these stand for:
--   "@name"    one of the namespace's tables
--   $EACH      the values of an array
--   $LOCK      keeping other transactions off the selected rows
--   $SEQ, $IN_ORDER, $BY_DUE and INDEXED BY
--              ways to hold the planner to one index, whatever its statistics say
-- $ROW is a message row's columns without history and data, and $CLAIM is a claim's.

-- name: version
SELECT max(version) FROM "@format"

-- name: set_declared
UPDATE "@queues" SET declared = ? WHERE name = ?

-- name: set_override
UPDATE "@queues" SET override = ? WHERE name = ?

-- name: set_pause
UPDATE "@queues" SET paused_until = ? WHERE name = ?

-- name: delete_rows
DELETE FROM "@messages" WHERE seq IN $EACH

-- name: set_state
UPDATE "@messages" SET state = ? WHERE seq IN $EACH

-- name: row_sizes
SELECT rank, seq, count, length(data) FROM "@messages" WHERE seq IN $EACH

-- name: lock_rows
SELECT $ROW, history FROM "@messages" WHERE seq IN $EACH ORDER BY seq $LOCK

-- name: whole_rows
SELECT $ROW, history, data FROM "@messages" WHERE seq IN $EACH

-- name: row_by_id
SELECT $ROW, history, data FROM "@messages" INDEXED BY "@messages.id" WHERE id = ? AND id <> ''

-- name: known_ids
SELECT id FROM "@messages" INDEXED BY "@messages.id" WHERE id IN $EACH AND id <> ''

-- name: next_rank
SELECT rank, since FROM "@messages" INDEXED BY "@messages.order"
WHERE $IN_ORDER AND queue = ? AND state = ? AND rank > ? ORDER BY rank, $SEQ LIMIT 1

-- name: rows_after
SELECT rank, seq, count, length(data) FROM "@messages" INDEXED BY "@messages.order"
WHERE $IN_ORDER AND queue = ? AND state = ? AND rank = ? AND $SEQ > ? ORDER BY $SEQ LIMIT ?

-- name: rows_before
SELECT rank, seq, count, length(data) FROM "@messages" INDEXED BY "@messages.order"
WHERE $IN_ORDER AND queue = ? AND state = ? AND rank = ? AND $SEQ < ? ORDER BY $SEQ DESC LIMIT ?

-- name: slot_rows
SELECT $ROW FROM "@messages" INDEXED BY "@messages.slot"
WHERE queue = ? AND slot IN $EACH AND slot <> '' AND NOT gate ORDER BY $SEQ

-- name: lock_slot_rows
SELECT $ROW FROM "@messages" INDEXED BY "@messages.slot"
WHERE queue = ? AND slot IN $EACH AND slot <> '' AND NOT gate $LOCK

-- name: blocked_gates
SELECT $ROW FROM "@messages" INDEXED BY "@messages.id"
WHERE id IN $EACH AND id <> '' AND gate AND state = 'b' $LOCK

-- name: clear_gates
SELECT $ROW, history, data FROM "@messages" AS gates INDEXED BY "@messages.id"
WHERE id IN $EACH AND id <> '' AND gate AND state = 'b' AND (
    SELECT 1 FROM "@messages" INDEXED BY "@messages.group"
    WHERE grp = gates.id AND grp <> '' LIMIT 1
) IS NULL ORDER BY $SEQ $LOCK

-- name: count_members
SELECT count(*) FROM "@messages" INDEXED BY "@messages.group" WHERE grp = ? AND grp <> ''

-- name: insert_claim
INSERT INTO "@claims" ($CLAIM) VALUES (?, ?, ?, ?, ?, ?)

-- name: lock_claims
-- In one order, so that two calls on the same claims can't deadlock.
SELECT $CLAIM FROM "@claims" WHERE token IN $EACH ORDER BY token $LOCK

-- name: update_claim
UPDATE "@claims" SET packed = ? WHERE token = ?

-- name: delete_claim
DELETE FROM "@claims" WHERE token = ?

-- name: renew
UPDATE "@claims" SET expires = ? WHERE token IN $EACH

-- name: claims_named
SELECT $CLAIM FROM "@claims" WHERE token IN $EACH

-- name: claims_on
SELECT $CLAIM FROM "@claims" WHERE queue = ?

-- name: claims_expired
SELECT $CLAIM FROM "@claims" WHERE expires <= ? LIMIT 32

-- name: log_starts
INSERT INTO "@starts" AS logged VALUES (?1, ?2, ?3, ?4)
ON CONFLICT (token) DO UPDATE SET until = ?3, count = logged.count + ?4

-- name: refund_starts
UPDATE "@starts" SET count = count - ? WHERE token = ? RETURNING 1

-- name: drop_starts
DELETE FROM "@starts" WHERE queue = ? AND until <= ? RETURNING count

-- name: first_start
SELECT until FROM "@starts" WHERE queue = ? AND count > 0 ORDER BY until LIMIT 1

-- name: any_expired_note
SELECT 1 FROM "@notes" WHERE expires <= ? LIMIT 1

-- name: first_due
SELECT (
    SELECT due FROM "@messages" INDEXED BY "@messages.due"
    WHERE queue = ? AND $BY_DUE ORDER BY due LIMIT 1
)

-- name: overdue
SELECT count(*), min(due) FROM "@messages" INDEXED BY "@messages.due"
WHERE queue = ? AND $BY_DUE AND due <= ?

-- name: extend_pause
UPDATE "@queues" SET paused_until = ?1 WHERE name = ?2 AND paused_until < ?1

-- name: notes_of_kind
SELECT name, value FROM "@notes" WHERE kind = ? AND expires + 0 > ?
