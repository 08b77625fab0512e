#!lua flags=allow-oom
-- Read a page of the rows in a state. Returns them and the cursor, which is false at the end.
--#include index
--#include claims

local PROMOTE_STEP, MOST_BYTES = 5000, 4 * 2 ^ 20
-- Stands for the start in a reply, where an empty cursor would look like the end.
local START = 'start'

local function read_page(q, state, after, limit, containing)
  local lifo, rows, bytes = state == 'ready' and select(4, limits_of(q)), {}, 0
  while true do
    local names = walk(q, state, after, min(limit + 1, 1000), lifo)
    if not names[1] then return {rows, false} end
    for _, row in ipairs(get_many(q.stores.rows, names)) do
      if limit == 0 or bytes >= MOST_BYTES then return {rows, after ~= '' and after or START} end
      local data = get(q.stores.data, row.name)
      if data:find(containing, 1, true) then rows[#rows + 1] = describe(q, row, state) end
      limit, bytes = limit - 1, bytes + #data + #row.history
      -- The cursor names the last message read, since its run may be cut before the next page.
      after = lifo and row.name or name_in(row.name, row.seq + row.count - 1)
    end
  end
end

-- Claimed rows are in no sorted set, which would slow every claim, so a scan makes one for itself.
local function list_claimed(q)
  for _, packed in ipairs(call('HVALS', claims.key)) do
    local claim = decode_claim(packed)
    for _, name in ipairs(claim.queue == q.name and claim.names or {}) do
      set(q.stores.claimed, name, '0')
    end
  end
end

local queue, state, cursor, limit, containing = request()
local q = queue_named(queue)
seal(q)
if state == 'claimed' then list_claimed(q) end
local page = promote(q, PROMOTE_STEP) and {{}, cursor ~= '' and cursor or START}
  or read_page(q, state, cursor ~= START and cursor or '', limit, blob(containing))
commit()
if state == 'claimed' then call('DEL', q.stores.claimed.key) end
return page
