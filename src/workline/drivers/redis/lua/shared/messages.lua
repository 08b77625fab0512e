-- How messages come and go, with their keys, slots and groups.
--
-- The rows with one key form a linked list in order of seq, and all but its head are blocked.
-- `slots` names each slot's row: with a key the newest one, and without one the holder.
--#include index
--#include notes

local function takes_turns(row)
  return row.key ~= '' and not row.gate
end

local function supersedes(row)
  return row.slot ~= '' and takes_turns(row)
end

local function is_unique(row)
  return row.slot ~= '' and row.key == '' and not row.gate
end

local function hold_name(q, slot)
  return #q.name .. ':' .. q.name .. slot
end

-- The id of the message that turns others away from a slot, or false.
local function holder_of(q, slot)
  local name = get(q.stores.slots, slot)
  return name and get(q.stores.rows, name).id or read_note('hold', hold_name(q, slot))
end

local function leave_slot(q, row)
  if get(q.stores.slots, row.slot) == row.name then set(q.stores.slots, row.slot, false) end
end

-- Put a row that nothing blocks in the state that its failure or its due time calls for.
local function release(q, row, from)
  place(q, row, from, row.failed and 'failed' or row.due > NOW and 'delayed' or 'ready')
end

local function join_key(q, row)
  local own = q.stores
  local last = get(own.last_of_key, row.key)
  if last then
    local ahead = get(own.rows, last)
    row.ahead, ahead.behind, ahead.behind_due = last, row.name, row.due
    set(own.rows, last, ahead)
  end
  set(own.last_of_key, row.key, row.name)
end

local function leave_key(q, row, state)
  local own = q.stores
  local ahead = state == 'blocked' and get(own.rows, row.ahead)
  if ahead then
    ahead.behind, ahead.behind_due = row.behind, row.behind_due
    set(own.rows, ahead.name, ahead)
  end
  if row.behind == '' then
    set(own.last_of_key, row.key, ahead and ahead.name)
  elseif ahead then
    local behind = get(own.rows, row.behind)
    behind.ahead = ahead.name
    set(own.rows, behind.name, behind)
  else
    local due = row.behind_due
    shift(q, row.behind, 1, 'blocked', due > NOW and 'delayed' or 'ready', due)
  end
end

-- The ids of gates whose groups may have no members left.
local cleared = {}

local function count_member(group, step)
  local count = members(group) + step
  set(groups, group, count > 0 and count)
  if count == 0 then cleared[#cleared + 1] = group end
end

local function remove(q, row, state)
  shift(q, row.name, row.count, state, false)
  set(q.stores.rows, row.name, false)
  set(q.stores.data, row.name, false)
  if row.id == '' then return end
  set(ids, row.id, false)
  if takes_turns(row) then leave_key(q, row, state) end
  if row.group ~= '' then count_member(row.group, -1) end
  if row.slot ~= '' then leave_slot(q, row) end
end

-- Store a new row, unless its slot turns it away: then return the holder's id.
local function add(q, row, band, data)
  local holds = is_unique(row) and not row.failed
  local holder = holds and holder_of(q, row.slot)
  if holder then return holder end
  seal(q)
  number(q, row, band, data)
  if row.id ~= '' then index(q, row) end
  if row.group ~= '' then count_member(row.group, 1) end
  local older = supersedes(row) and get(q.stores.slots, row.slot)
  older = older and get(q.stores.rows, older)
  local state = older and state_of(q, older)
  if older and state ~= 'claimed' then remove(q, older, state) end
  if holds or supersedes(row) then set(q.stores.slots, row.slot, row.name) end
  if takes_turns(row) then join_key(q, row) end
  if row.gate then cleared[#cleared + 1] = row.id end
  if row.ahead ~= '' or row.gate and not row.failed then
    row.failed = false
    place(q, row, false, 'blocked')
  else
    release(q, row, false)
  end
end

-- Take a row out, and return what `add` needs to store it as if it were sent now.
local function withdraw(q, row, state)
  local data, copy = get(q.stores.data, row.name), decode_row(encode_row(row), row.name)
  copy.due = NOW + delay_left(row, state)
  copy.since, copy.ahead, copy.behind = copy.due, '', ''
  remove(q, row, state)
  return copy, row.name, data
end

local function waiting_gate(group)
  local q, gate = locate(group)
  if gate and gate.gate and not gate.failed then return q, gate end
end

-- This comes after a whole batch of changes, within which a group may be empty for a moment.
local function open_gates()
  for _, group in ipairs(cleared) do
    local q, gate = waiting_gate(group)
    if gate and members(group) == 0 then
      local row, band, data = withdraw(q, gate, 'blocked')
      row.gate, row.due, row.since = false, NOW, NOW
      if not add(q, row, band, data) then q.sent = q.sent - 1 end
    end
  end
  cleared = {}
end

local function break_group(row)
  if row.group == '' then return end
  local q, gate = waiting_gate(row.group)
  if gate then
    gate.failed, gate.history = true, GROUP_BROKEN
    release(q, gate, 'blocked')
  end
end

-- Store entries as `wire.Request.entries` packs them. Returns the id of each that was turned
-- away, followed by its holder's.
local function put(entries)
  local entry_ids, turned_away = {}, {}
  for i = 1, #entries do entry_ids[#entry_ids + 1] = entries[i][5] end
  get_many(ids, entry_ids)
  for i = 1, #entries do
    local queue, data, count, priority, id, delay, key, slot, hold, group, gate, history, failed =
      unpack(entries[i])
    if not (id and get(ids, id)) then
      local row = new_row(count, NOW)
      if id then
        row.id, row.key, row.slot, row.hold, row.group = id, key, slot, hold, group
        row.gate, row.history, row.failed = gate, blob(history), failed
        row.due, row.since = NOW + delay, NOW + delay
      end
      local holder = add(queue_named(queue), row, band_of(priority), blob(data))
      if holder then
        turned_away[#turned_away + 1] = id
        turned_away[#turned_away + 1] = holder
      end
    end
  end
  open_gates()
  return turned_away
end
