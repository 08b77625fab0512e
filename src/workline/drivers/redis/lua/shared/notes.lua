-- Small values that expire: a hash for each kind, and one sorted set of when to drop them.
--#include store

local note_stores, expiries, expiring = {}, sorted_set('expiries'), 0

local function notes_of(kind)
  note_stores[kind] = note_stores[kind] or hash('notes:' .. kind)
  return note_stores[kind]
end

local function unexpired(stored)
  return stored and struct.unpack('<d', stored) > NOW and stored:sub(9)
end

local function read_note(kind, name)
  return unexpired(get(notes_of(kind), name))
end

local function write_note(kind, name, value, keep)
  set(notes_of(kind), name, keep > 0 and struct.pack('<dc0', NOW + keep, value))
  local expires = keep > 0 and keep < INF
  set(expiries, struct.pack('<I4c0c0', #kind, kind, name), expires and NOW + keep)
  expiring = expiring + (expires and 1 or 0)
end

local function drop_expired_notes(limit)
  for _, member in ipairs(overdue(expiries, limit)) do
    local kind, rest = struct.unpack('<I4c0', member)
    set(notes_of(kind), member:sub(rest), false)
    set(expiries, member, false)
  end
end

-- Whoever writes notes drops more than it wrote, so that no rate of writing outruns the sweep.
local function tidy_notes()
  if expiring > 0 then drop_expired_notes(2 * expiring) end
end
