-- One namespace's tables. "@" stands for its prefix.

-- name: stamp
INSERT INTO "@format" VALUES (1)

-- name: queues
CREATE TABLE "@queues" (
    name         TEXT PRIMARY KEY,
    -- Each queue counts from its own multiple of 2^44, so a seq is also a row id.
    next_seq     INTEGER NOT NULL,
    ready        INTEGER NOT NULL DEFAULT 0,
    delayed      INTEGER NOT NULL DEFAULT 0,
    blocked      INTEGER NOT NULL DEFAULT 0,
    claimed      INTEGER NOT NULL DEFAULT 0,
    failed       INTEGER NOT NULL DEFAULT 0,
    sent         INTEGER NOT NULL DEFAULT 0,
    done         INTEGER NOT NULL DEFAULT 0,
    runs         INTEGER NOT NULL DEFAULT 0,
    busy         REAL NOT NULL DEFAULT 0,
    started      INTEGER NOT NULL DEFAULT 0,
    paused_until REAL NOT NULL DEFAULT 0,
    declared     BLOB,
    override     BLOB
) WITHOUT ROWID

-- name: messages
CREATE TABLE "@messages" (
    seq     INTEGER PRIMARY KEY,
    queue   TEXT NOT NULL,
    state   TEXT NOT NULL,
    rank    INTEGER NOT NULL,
    count   INTEGER NOT NULL,
    since   REAL NOT NULL,
    due     REAL NOT NULL,
    id      TEXT NOT NULL,
    key     TEXT NOT NULL,
    slot    TEXT NOT NULL,
    hold    REAL NOT NULL,
    grp     TEXT NOT NULL,
    gate    INTEGER NOT NULL,
    history BLOB NOT NULL,
    data    BLOB NOT NULL
)

-- name: in_order
CREATE INDEX "@messages.order" ON "@messages" (queue, state, rank) WHERE $IN_ORDER

-- name: by_due
-- Plain messages are in none of the indexes from here on.
CREATE INDEX "@messages.due" ON "@messages" (queue, due) WHERE state = 'd'

-- name: by_id
CREATE INDEX "@messages.id" ON "@messages" (id) WHERE id <> ''

-- name: by_key
CREATE INDEX "@messages.key" ON "@messages" (key, queue) WHERE key <> '' AND NOT gate

-- name: by_slot
CREATE INDEX "@messages.slot" ON "@messages" (slot, queue) WHERE slot <> '' AND NOT gate

-- name: by_group
CREATE INDEX "@messages.group" ON "@messages" (grp) WHERE grp <> ''

-- name: claims
CREATE TABLE "@claims" (
    token   TEXT PRIMARY KEY,
    queue   TEXT NOT NULL,
    expires REAL NOT NULL,
    lifo    INTEGER NOT NULL,
    limited INTEGER NOT NULL,
    packed  BLOB NOT NULL
)

-- name: starts
-- The rate limits' sliding log, one row for each claim.
CREATE TABLE "@starts" (
    token TEXT PRIMARY KEY,
    queue TEXT NOT NULL,
    until REAL NOT NULL,
    count INTEGER NOT NULL
) WITHOUT ROWID

-- name: starts_by_time
CREATE INDEX "@starts.until" ON "@starts" (queue, until)

-- name: notes
CREATE TABLE "@notes" (
    kind    TEXT NOT NULL,
    name    TEXT NOT NULL,
    expires REAL NOT NULL,
    value   BLOB NOT NULL,
    PRIMARY KEY (kind, name)
)

-- name: notes_by_time
CREATE INDEX "@notes.expires" ON "@notes" (expires)
