#!lua flags=allow-oom
-- Retry, delete or move scanned messages. Returns how many were changed.
--#include messages

-- The rows in `state` that hold the messages from `first` to before `stop`, cut to fit.
local function rows_within(q, state, band, first, stop)
  local own, from = q.stores, name_in(band, first)
  local exact, names = get(own.rows, from), {from}
  if not (exact and exact.count >= stop - first) then
    names = range(own[state], '(' .. from, '(' .. name_in(band, stop), 'BYLEX')
    local before = range(own[state], '[' .. from, '[' .. band, 'BYLEX', 'REV', 'LIMIT', '0', '1')[1]
    if before then table.insert(names, 1, before) end
  end
  local rows = {}
  for _, name in ipairs(names) do
    local row = get(own.rows, name)
    if row.seq + row.count > first and state_of(q, row) == state then
      if row.seq < first then row = cut(q, row, state, first - row.seq) end
      cut(q, row, state, stop - row.seq)
      rows[#rows + 1] = row
    end
  end
  return rows
end

-- Each returns whether it changed the row.
local changes = {}

function changes.retry(q, row, state)
  if state == 'failed' then
    if is_unique(row) then
      if holder_of(q, row.slot) then return false end
      set(q.stores.slots, row.slot, row.name)
    end
    row.failed, row.history = false, ''
  elseif state ~= 'delayed' then
    return false
  end
  row.due = 0
  if row.gate then
    cleared[#cleared + 1] = row.id
    place(q, row, state, 'blocked')
  else
    release(q, row, state)
  end
  return true
end

function changes.delete(q, row, state)
  break_group(row)
  remove(q, row, state)
  return true
end

function changes.move(q, row, state, target)
  target = queue_named(target)
  if target == q or is_unique(row) and holder_of(target, row.slot) then return false end
  add(target, withdraw(q, row, state))
  return true
end

local scanned, change, target = request()
local changed = 0
for _, each in ipairs(scanned) do
  local queue, priority, seq, count, state = unpack(each)
  local q = queue_named(queue)
  seal(q)
  for _, row in ipairs(rows_within(q, state, band_of(priority), seq, seq + count)) do
    if changes[change](q, row, state, target) then changed = changed + row.count end
  end
end
open_gates()
commit()
return changed
