-- A queue: its record of counters and settings, and its rows in their states.
--#include store
--#include rows

-- The five counts are of messages. `logged` is the sum of the rate limit's log. `open_run` is the
-- key that single sends are appending to; its messages are not counted until it is sealed.
local FIELDS = {
  'ready', 'delayed', 'blocked', 'claimed', 'failed', 'last_seq', 'sent', 'done', 'runs', 'busy',
  'logged', 'paused_until', 'declared', 'override', 'open_run', 'open_band', 'open_since',
}
local BLANK = cmsgpack.pack({0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, '', '', '', '', 0})

local records, queues, queue_list = hash('queues'), {}, {}

-- Most scripts use few of a queue's stores, so each is made on first use. These are the hashes;
-- the sorted sets are `due` (delayed rows by time), `starts` (the rate log), and one for each
-- state but claimed.
local HASHES = {rows = true, data = true, slots = true, last_of_key = true}
local LAZY_STORES = {
  __index = function(own, part)
    local name = part .. ':' .. own.queue
    own[part] = part == 'rows' and hash(name, decode_row, encode_row)
      or HASHES[part] and hash(name)
      or sorted_set(name)
    return own[part]
  end,
}

local function queue_named(name)
  local q = queues[name]
  if not q then
    local record = get(records, name) or BLANK
    q = {name = name, record = record, stores = setmetatable({queue = name}, LAZY_STORES)}
    local values = cmsgpack.unpack(record)
    for i = 1, #FIELDS do q[FIELDS[i]] = values[i] end
    q.was_empty = q.ready == 0 and q.open_run == ''
    queues[name], queue_list[#queue_list + 1] = q, q
  end
  return q
end

-- The settings in force: rate, period, max_running, lifo. A limit of 0 is none.
local function limits_of(q)
  local declared = q.declared ~= '' and cmsgpack.unpack(q.declared) or {}
  local override = q.override ~= '' and cmsgpack.unpack(q.override) or {}
  local paced = override.rate and override or declared
  return paced.rate or 0, paced.period or 0, override.max_running or declared.max_running or 0,
    declared.lifo or false
end

-- Move a row of `count` messages between states, where false is none. `due` goes with "delayed".
local function shift(q, name, count, from, to, due)
  local own = q.stores
  if from then
    q[from] = q[from] - count
    if from ~= 'claimed' then own[from].changes[name] = false end
    if from == 'delayed' then own.due.changes[name] = false end
  end
  if to then
    q[to] = q[to] + count
    if to ~= 'claimed' then own[to].changes[name] = '0' end
    if to == 'delayed' then
      q.first_due = q.first_due or lowest_score(own.due)
      q.wake = q.wake or due < q.first_due
      own.due.changes[name] = due
    end
  end
end

-- Save a row, and change its state.
local function place(q, row, from, to)
  shift(q, row.name, row.count, from, to, row.due)
  set(q.stores.rows, row.name, row)
end

local function state_of(q, row)
  return row.failed and 'failed'
    or score(q.stores.ready, row.name) and 'ready'
    or score(q.stores.delayed, row.name) and 'delayed'
    or score(q.stores.blocked, row.name) and 'blocked'
    or 'claimed'
end

-- Give a new row its seqs and its data.
local function number(q, row, band, data)
  row.seq = q.last_seq + 1
  row.name = name_in(band, row.seq)
  q.last_seq, q.sent = q.last_seq + row.count, q.sent + row.count
  set(q.stores.data, row.name, data)
end

-- Turn the open run into a ready row. It is the newest, so this comes before any row is added.
local function seal(q)
  if q.open_run == '' then return end
  local data = call('GET', q.open_run)
  q.sealed, q.open_run = q.open_run, ''
  if not data then return end
  -- Each message was appended with a newline in front.
  local count, at = 0, 1
  while at do
    count, at = count + 1, data:find('\n', at + 1, true)
  end
  local row = new_row(count, q.open_since)
  number(q, row, q.open_band, data:sub(2))
  place(q, row, false, 'ready')
end

-- Keep the first `count` messages in a row, and return a new row with the rest, if there is any.
local function cut(q, row, state, count)
  if count >= row.count then return nil end
  local own = q.stores
  local data, at = get(own.data, row.name), 0
  for _ = 1, count do
    at = data:find('\n', at + 1, true) or #data + 1
  end
  local rest = new_row(row.count - count, row.since)
  rest.seq = row.seq + count
  rest.name = name_in(row.name, rest.seq)
  row.count, q[state] = count, q[state] - rest.count
  set(own.rows, row.name, row)
  set(own.data, row.name, data:sub(1, at - 1))
  set(own.data, rest.name, data:sub(at + 1))
  place(q, rest, false, state)
  return rest
end

-- Make ready up to `limit` delayed rows that are due. Returns whether there may be more.
local function promote(q, limit)
  if q.delayed == 0 then return false end
  local names = overdue(q.stores.due, limit)
  for i = 1, #names do shift(q, names[i], 1, 'delayed', 'ready') end
  return #names == limit
end

-- The names that follow `after` ('' at the start) in claim order. Only at the end are there none.
local function walk(q, state, after, limit, lifo)
  local names = q.stores[state]
  if not lifo then
    return range(names, '(' .. after, '+', 'BYLEX', 'LIMIT', '0', limit)
  end
  local band = after:sub(1, 8)
  local found = range(names, '(' .. after, '[' .. band, 'BYLEX', 'REV', 'LIMIT', '0', limit)
  if found[1] then return found end
  -- "g" comes after every digit, and so after every name in the band.
  local next_band = walk(q, state, band ~= '' and band .. 'g' or '', 1)[1]
  return next_band and walk(q, state, next_band:sub(1, 8) .. 'g', limit, true) or {}
end

-- Write everything, and wake the workers of each queue that may have work sooner than they think.
local function commit()
  for _, q in ipairs(queue_list) do
    local values = {}
    for i = 1, #FIELDS do values[i] = q[FIELDS[i]] end
    local record = cmsgpack.pack(values)
    if record ~= q.record then set(records, q.name, record) end
    if q.sealed then call('DEL', q.sealed) end
    if q.wake or q.was_empty and (q.ready > 0 or q.open_run ~= '') then
      -- A user with no right to the channel still works, without wake-ups.
      redis.pcall('PUBLISH', ROOT .. 'wake:' .. q.name, '')
    end
  end
  flush_all()
end
