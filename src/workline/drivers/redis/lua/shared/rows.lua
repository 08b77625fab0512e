-- A row is stored under a name whose lexical order is the order of claiming: its priority,
-- inverted, and its seq. The first eight digits are its *band*.

local STATES = {'ready', 'delayed', 'blocked', 'claimed', 'failed'}
local STATE_CODES = {ready = 1, delayed = 2, blocked = 3, claimed = 4, failed = 5}
local ROW_FORMAT = '<BBBI4dddd I4c0 I4c0 I4c0 I4c0 I4c0 Bc0 Bc0'

local function band_of(priority)
  return string.format('%08x', 0x7fffffff - priority)
end

local function priority_of(row)
  return 0x7fffffff - tonumber(row.name:sub(1, 8), 16)
end

-- `band` may be a whole name.
local function name_in(band, seq)
  return string.format('%.8s%013x', band, seq)
end

-- `ahead` and `behind` name its neighbours among the rows with its key.
local function decode_row(packed, name)
  local state, gate, failed, count, seq, since, due, hold, id, key, slot, group, history, ahead,
    behind = struct.unpack(ROW_FORMAT, packed)
  return {
    name = name, state = STATES[state], gate = gate == 1, failed = failed == 1, count = count,
    seq = seq, since = since, due = due, hold = hold, id = id, key = key, slot = slot,
    group = group, history = history, ahead = ahead, behind = behind,
  }
end

local function encode_row(row)
  local id, key, slot, group, history = row.id, row.key, row.slot, row.group, row.history
  return struct.pack(
    ROW_FORMAT, STATE_CODES[row.state], row.gate and 1 or 0, row.failed and 1 or 0, row.count,
    row.seq, row.since, row.due, row.hold, #id, id, #key, key, #slot, slot, #group, group,
    #history, history, #row.ahead, row.ahead, #row.behind, row.behind)
end

-- A run that is not stored yet.
local function new_row(count, since)
  return {
    name = '', state = false, gate = false, failed = false, count = count, seq = 0, since = since,
    due = 0, hold = 0, id = '', key = '', slot = '', group = '', history = '', ahead = '',
    behind = '',
  }
end
