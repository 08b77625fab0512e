#!lua flags=allow-oom
-- Describe queues, as `wire.stats` reads them.
--#include queues

-- Bounds the work for a queue where every message has a priority of its own.
local MOST_BANDS = 100

-- When the longest-waiting of the priorities' first ready messages began to wait.
local function oldest_ready(q)
  local oldest, after = NOW, ''
  for _ = 1, MOST_BANDS do
    local name = walk(q, 'ready', after, 1)[1]
    if not name then break end
    oldest, after = min(oldest, get(q.stores.rows, name).since), name:sub(1, 8) .. 'g'
  end
  return oldest
end

local found = {}
for i, name in ipairs(request() or call('HKEYS', records.key)) do
  local q = queue_named(name)
  seal(q)
  local oldest, due = oldest_ready(q), call('ZCOUNT', q.stores.due.key, '-inf', NOW)
  if due > 0 then
    oldest = min(oldest, get(q.stores.rows, overdue(q.stores.due, 1)[1]).since)
  end
  found[i] = {
    name, q.ready + due, q.delayed - due, q.blocked, q.claimed, q.failed, decimal(NOW - oldest),
    decimal(max(q.paused_until - NOW, 0)), q.declared, q.override, q.sent, q.done, q.runs,
    decimal(q.busy),
  }
end
commit()
return found
