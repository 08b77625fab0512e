#!lua flags=allow-oom
-- Settle claims on a queue, then make a new one.
--#include settle

local PROMOTE_STEP, LARGEST_PAGE = 2000, 128

-- Cut a ready run, and return the name, seq and data of the `count` messages that come first.
local function trim(q, name, peeked, data, count, lifo)
  local row = get(q.stores.rows, name, peeked)
  get(q.stores.data, name, data)
  local rest = cut(q, row, 'ready', lifo and row.count - count or count)
  if lifo then row = rest end
  return row.name, row.seq, get(q.stores.data, row.name)
end

-- Claim ready rows until they hold `room` messages or `size` bytes.
local function take(q, room, size, lifo)
  local own, names, pieces, taken, bytes = q.stores, {}, {}, 0, 0
  local page, after = min(room, 2), ''
  while q.ready > 0 do
    local found = walk(q, 'ready', after, page, lifo)
    if not found[1] then break end
    local rows, contents = peek(own.rows, found), peek(own.data, found)
    for i = 1, #found do
      local name, data, seq, count, history = found[i], contents[i], head_of(rows[i])
      if count > room - taken then
        count = room - taken
        name, seq, data = trim(q, name, rows[i], data, count, lifo)
      end
      shift(q, name, count, 'ready', 'claimed')
      add_piece(pieces, seq, count, data, history)
      names[#names + 1], taken, bytes = name, taken + count, bytes + #data
      if taken == room or bytes >= size then return names, pieces, taken end
    end
    -- Guess from the rows so far how many more it takes, so as not to read data in vain.
    local share = min((room - taken) / taken, (size - bytes) / bytes)
    page, after = min(math.ceil(share * #names), LARGEST_PAGE), found[#found]
  end
  return names, pieces, taken
end

-- While the claim can't reach the open run, it stays open, and so a backlog is made of long runs.
local function may_reach_open_run(q, room, lifo)
  return q.open_run ~= '' and (
    lifo or q.ready <= room or walk(q, 'ready', q.open_band .. 'g', 1)[1])
end

local function new_claim(q, token, room, lease, size, slack)
  local rate, period, max_running, lifo = limits_of(q)
  if rate > 0 then room = min(room, rate - q.logged) end
  if max_running > 0 then room = min(room, max_running - q.claimed) end
  if may_reach_open_run(q, room, lifo) then seal(q) end
  if room <= 0 or q.paused_until > NOW then return false end
  promote(q, max(room, PROMOTE_STEP))
  local names, pieces, taken = take(q, room, size, lifo)
  if taken == 0 then return false end
  local claim = {
    token = token, queue = q.name, names = names, pieces = pieces, lifo = lifo, logged = 0,
    logged_until = 0,
  }
  if rate > 0 then
    claim.logged_until = NOW + period + slack
    log_starts(q, claim, taken)
  end
  set(claims, token, claim)
  set(leases, token, NOW + lease)
  return claim
end

local function retry_in(q, rate, max_running)
  if q.paused_until > NOW then return q.paused_until - NOW end
  if max_running > 0 and q.claimed >= max_running then return INF end
  local at = (q.ready > 0 or q.open_run ~= '') and NOW
    or q.delayed > 0 and lowest_score(q.stores.due)
    or INF
  if rate > 0 and q.logged >= rate then at = max(at, lowest_score(q.stores.starts)) end
  return max(at - NOW, 0)
end

local queue, settlements, want = request()
local q, lost, claim = queue_named(queue), {}, false
if want and q.declared == '' then q.declared = blob(want[6]) end
local rate, _, max_running = limits_of(q)
forget_old_starts(q)
local claimed_before, logged_before = q.claimed, q.logged

for _, settlement in ipairs(settlements) do
  if not settle(q, unpack(settlement)) then lost[#lost + 1] = settlement[1] end
end
local refunded = q.logged < logged_before
if want then
  claim = get(claims, want[1]) or new_claim(q, unpack(want))
end

-- Others may be asleep because of a limit that has just given way.
local freed = claimed_before >= max_running and q.claimed < max_running
  or refunded and q.logged < rate
q.wake = q.wake or freed and (q.ready + q.delayed > 0 or q.open_run ~= '')

local wait = want and retry_in(q, rate, max_running) or INF
local reply = {lost, claim and describe_claim(claim), decimal(wait)}
tidy_notes()
commit()
return reply
