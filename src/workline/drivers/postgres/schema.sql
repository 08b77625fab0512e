-- One namespace's tables and functions, in the notation of ../sql/statements.sql. $SCHEMA is the
-- schema that holds them, and $CHURN the settings of a table whose rows are short-lived.

-- name: schema
CREATE SCHEMA IF NOT EXISTS $SCHEMA

-- name: format
CREATE TABLE "@format" (version integer PRIMARY KEY)

-- name: stamp
INSERT INTO "@format" VALUES (1)

-- name: seqs
-- Each row draws one value, and numbers its messages from there.
CREATE SEQUENCE "@seqs" INCREMENT BY $LONGEST_RUN

-- name: queues
CREATE TABLE "@queues" (
    name         text COLLATE "C" PRIMARY KEY,
    paused_until float8 NOT NULL DEFAULT 0,
    declared     bytea,
    override     bytea
)

-- name: totals
-- A queue's totals are the sums of its parts, of which there are as many as ever wrote at once.
CREATE TABLE "@totals" (
    queue   text COLLATE "C",
    part    bigint,
    ready   bigint NOT NULL,
    delayed bigint NOT NULL,
    blocked bigint NOT NULL,
    claimed bigint NOT NULL,
    failed  bigint NOT NULL,
    sent    bigint NOT NULL,
    done    bigint NOT NULL,
    runs    bigint NOT NULL,
    busy    float8 NOT NULL,
    started bigint NOT NULL,
    PRIMARY KEY (queue, part)
) WITH ($CHURN, fillfactor = 20)

-- name: messages
CREATE TABLE "@messages" (
    seq     bigint PRIMARY KEY,
    queue   text COLLATE "C" NOT NULL,
    state   text COLLATE "C" NOT NULL,
    rank    bigint NOT NULL,
    count   integer NOT NULL,
    since   float8 NOT NULL,
    due     float8 NOT NULL,
    id      text COLLATE "C" NOT NULL,
    key     text COLLATE "C" NOT NULL,
    slot    text COLLATE "C" NOT NULL,
    hold    float8 NOT NULL,
    grp     text COLLATE "C" NOT NULL,
    gate    boolean NOT NULL,
    history bytea NOT NULL,
    data    bytea NOT NULL
) WITH ($CHURN)

-- name: uncompressed
ALTER TABLE "@messages" ALTER data SET STORAGE EXTERNAL

-- name: in_order
-- Every index has a condition that only its own statements meet, and "seq + 0" keeps the primary
-- key out of theirs. So each statement has one plan, however stale the statistics are.
CREATE INDEX messages_order ON "@messages" (queue, state, rank, $SEQ) WHERE $IN_ORDER

-- name: by_due
CREATE INDEX messages_due ON "@messages" (queue, due) WHERE $BY_DUE

-- name: by_id
CREATE INDEX messages_id ON "@messages" (id) WHERE id <> ''

-- name: by_key
CREATE INDEX messages_key ON "@messages" (queue, key, $SEQ) WHERE key <> '' AND NOT gate

-- name: by_slot
CREATE INDEX messages_slot ON "@messages" (slot, queue) WHERE slot <> '' AND NOT gate

-- name: by_group
CREATE INDEX messages_group ON "@messages" (grp) WHERE grp <> ''

-- name: inbox
-- What applications have sent within their own transactions, until it is admitted.
CREATE TABLE "@inbox" (LIKE "@messages" INCLUDING STORAGE, PRIMARY KEY (seq)) WITH ($CHURN)

-- name: inbox_by_slot
CREATE INDEX inbox_slot ON "@inbox" (queue, slot)

-- name: claims
CREATE TABLE "@claims" (
    token   text COLLATE "C" PRIMARY KEY,
    queue   text COLLATE "C" NOT NULL,
    expires float8 NOT NULL,
    lifo    boolean NOT NULL,
    limited boolean NOT NULL,
    packed  bytea NOT NULL
) WITH ($CHURN)

-- name: claims_uncompressed
ALTER TABLE "@claims" ALTER packed SET STORAGE EXTERNAL

-- name: starts
CREATE TABLE "@starts" (
    token text COLLATE "C" PRIMARY KEY,
    queue text COLLATE "C" NOT NULL,
    until float8 NOT NULL,
    count bigint NOT NULL
) WITH ($CHURN)

-- name: starts_by_time
CREATE INDEX starts_until ON "@starts" (queue, until)

-- name: notes
CREATE TABLE "@notes" (
    kind    text COLLATE "C",
    name    text COLLATE "C",
    expires float8 NOT NULL,
    value   bytea NOT NULL,
    PRIMARY KEY (kind, name)
) WITH ($CHURN)

-- name: notes_by_time
CREATE INDEX notes_expires ON "@notes" (expires)

-- name: tally
-- The server keeps the plans of functions, which prepared statements can't do behind a pooler.
CREATE FUNCTION "@tally"(
    bigint, bigint, bigint, bigint, bigint, bigint, bigint, bigint, float8, bigint, text
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    free bigint;
BEGIN
    SELECT part INTO free FROM "@totals" WHERE queue = $11 LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        UPDATE "@totals"
        SET ready = ready + $1, delayed = delayed + $2, blocked = blocked + $3,
            claimed = claimed + $4, failed = failed + $5, sent = sent + $6, done = done + $7,
            runs = runs + $8, busy = busy + $9, started = started + $10
        WHERE queue = $11 AND part = free;
    ELSE
        INSERT INTO "@totals"
        VALUES ($11, nextval('"@seqs"'), $1, $2, $3, $4, $5, $6, $7, $8, $9, $10);
    END IF;
END $$

-- name: send_run
-- Stores plain messages. If earlier ones of their queue are in the inbox, they line up there.
CREATE FUNCTION "@send_run"(text, bigint, bigint, bytea) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    sent "@messages" := ROW(
        nextval('"@seqs"'), $1, 'r', $2, $3, $NOW, $NOW, '', '', '', 0, '', false, '', $4
    );
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    IF EXISTS (SELECT FROM "@inbox" WHERE queue = $1) THEN
        INSERT INTO "@inbox" VALUES (sent.*);
    ELSE
        INSERT INTO "@messages" VALUES (sent.*);
        PERFORM "@tally"($3, 0, 0, 0, 0, $3, 0, 0, 0, 0, $1);
    END IF;
END $$

-- name: first_ready
-- A cursor locks only the rows that are fetched, which leaves the next ones to other claims.
CREATE FUNCTION "@first_ready"(of_queue text, messages bigint, size bigint, lifo boolean)
RETURNS SETOF "@messages" LANGUAGE plpgsql AS $$
DECLARE
    ready refcursor;
    taken "@messages";
    at_rank bigint := -4294967296;
BEGIN
    LOOP
        IF lifo THEN
            SELECT rank INTO at_rank FROM "@messages"
            WHERE $IN_ORDER AND queue = of_queue AND state = 'r' AND rank > at_rank
            ORDER BY rank LIMIT 1;
            EXIT WHEN NOT FOUND;
            OPEN ready FOR SELECT * FROM "@messages"
            WHERE $IN_ORDER AND queue = of_queue AND state = 'r' AND rank = at_rank
            ORDER BY $SEQ DESC FOR UPDATE SKIP LOCKED;
        ELSE
            OPEN ready FOR SELECT * FROM "@messages"
            WHERE $IN_ORDER AND queue = of_queue AND state = 'r'
            ORDER BY rank, $SEQ FOR UPDATE SKIP LOCKED;
        END IF;
        LOOP
            FETCH ready INTO taken;
            EXIT WHEN NOT FOUND;
            RETURN NEXT taken;
            messages := messages - taken.count;
            size := size - length(taken.data);
            EXIT WHEN messages <= 0 OR size <= 0;
        END LOOP;
        CLOSE ready;
        EXIT WHEN NOT lifo OR messages <= 0 OR size <= 0;
    END LOOP;
END $$

-- name: rewrite_rows
CREATE FUNCTION "@rewrite_rows"(jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v jsonb;
BEGIN
    FOR v IN SELECT jsonb_array_elements($1) LOOP
        UPDATE "@messages"
        SET state = v->>0, id = v->>1, due = coalesce(v->>2, 'Infinity')::float8,
            history = decode(v->>3, 'base64')
        WHERE seq = (v->>4)::bigint;
    END LOOP;
END $$
