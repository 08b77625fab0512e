-- What is looked up across a namespace's queues: messages by id, and groups by their gate's id.
--#include queues

-- An id leads to a row's name followed by its queue's, and a group to its number of members.
local ids, groups = hash('ids'), hash('groups', function(text) return tonumber(text) end)
local NAME_LENGTH = 21

local function index(q, row)
  set(ids, row.id, row.name .. q.name)
end

local function locate(id)
  local address = get(ids, id)
  if address then
    local q = queue_named(address:sub(NAME_LENGTH + 1))
    return q, get(q.stores.rows, address:sub(1, NAME_LENGTH))
  end
end

local function members(gate_id)
  return get(groups, gate_id) or 0
end

local function delay_left(row, state)
  return (state == 'delayed' or state == 'blocked') and max(row.due - NOW, 0) or 0
end

-- A row as `wire.row` reads it.
local function describe(q, row, state)
  return {
    q.name, get(q.stores.data, row.name), row.count, priority_of(row), row.id,
    decimal(delay_left(row, state)), row.key, row.slot, decimal(row.hold), row.group,
    row.gate and 1 or 0, row.history, row.seq, state, decimal(row.since),
    row.gate and members(row.id) or 0,
  }
end
