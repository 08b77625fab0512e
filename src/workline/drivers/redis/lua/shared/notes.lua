-- Small values that expire: a hash for each kind, and one sorted set of when to drop them. Its
-- members list notes that were written together: one for each would cost as much as the note.
--#include store

local note_stores, expiries = {}, sorted_set('expiries')
-- By kind and then by lifetime, the names of the notes that this script has written.
local written, expiring = {}, 0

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
  notes_of(kind).changes[name] = keep > 0 and struct.pack('<dc0', NOW + keep, value)
  if keep > 0 and keep < INF then
    written[kind] = written[kind] or {}
    local names = written[kind][keep] or {}
    written[kind][keep], names[#names + 1], expiring = names, name, expiring + 1
  end
end

local function drop_expired_notes(limit)
  while limit > 0 do
    local members = overdue(expiries, 16)
    if not members[1] then return end
    for _, member in ipairs(members) do
      local kind, names = cmsgpack.unpack(member)
      local store = notes_of(kind)
      -- Some may have been written again since.
      for i, stored in ipairs(peek(store, names)) do
        if not unexpired(stored) then set(store, names[i], false) end
      end
      set(expiries, member, false)
      limit = limit - #names
      if limit <= 0 then return end
    end
  end
end

-- A script that writes notes ends with this. It drops more than it wrote, so that no rate of
-- writing outruns the sweep.
local function tidy_notes()
  drop_expired_notes(2 * expiring)
  for kind, by_keep in pairs(written) do
    for keep, names in pairs(by_keep) do set(expiries, cmsgpack.pack(kind, names), NOW + keep) end
  end
end
