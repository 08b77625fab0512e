-- A row is stored under a name whose lexical order is the order of claiming: its priority,
-- inverted, and its seq. The first eight digits are its *band*. It doesn't hold its own state, so
-- that claiming it or making it ready needn't rewrite it.

local ROW_HEAD = '<dI4I4c0'
local ROW_FORMAT = ROW_HEAD .. 'BBdddd I4c0 I4c0 I4c0 I4c0 Bc0 Bc0'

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

-- What a row with no key, slot or group leaves out, which halves the table that Lua has to build.
local UNTIED = {
  __index = {
    gate = false, hold = 0, key = '', slot = '', group = '', ahead = '', behind = '',
    behind_due = 0,
  },
}

-- `ahead` and `behind` name its neighbours among the rows with its key. So that an ack needn't
-- touch the row behind, it has that one's due time, and `ahead` counts only while it is blocked.
local function decode_row(packed, name)
  local seq, count, history, gate, failed, since, due, behind_due, hold, id, key, slot, group,
    ahead, behind = struct.unpack(ROW_FORMAT, packed)
  if key == '' and slot == '' and group == '' and gate == 0 then
    return setmetatable({
      name = name, failed = failed == 1, count = count, seq = seq, since = since, due = due,
      id = id, history = history,
    }, UNTIED)
  end
  return {
    name = name, gate = gate == 1, failed = failed == 1, count = count,
    seq = seq, since = since, due = due, hold = hold, id = id, key = key, slot = slot,
    group = group, history = history, ahead = ahead, behind = behind, behind_due = behind_due,
  }
end

local function encode_row(row)
  local id, key, slot, group, history = row.id, row.key, row.slot, row.group, row.history
  return struct.pack(
    ROW_FORMAT, row.seq, row.count, #history, history, row.gate and 1 or 0, row.failed and 1 or 0,
    row.since, row.due, row.behind_due, row.hold, #id, id, #key, key, #slot, slot, #group, group,
    #row.ahead, row.ahead, #row.behind, row.behind)
end

-- The seq, count and history of a row that `peek` gave, which is all that a claim needs.
local function head_of(peeked)
  if type(peeked) == 'string' then return struct.unpack(ROW_HEAD, peeked) end
  return peeked.seq, peeked.count, peeked.history
end

-- A run that is not stored yet.
local function new_row(count, since)
  return {
    name = '', gate = false, failed = false, count = count, seq = 0, since = since,
    due = 0, hold = 0, id = '', key = '', slot = '', group = '', history = '', ahead = '',
    behind = '', behind_due = 0,
  }
end
