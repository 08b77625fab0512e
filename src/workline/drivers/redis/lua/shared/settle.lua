-- Applying verdicts to a claim.
--#include messages
--#include claims
--#include rate

local ACK, RETURN, FAIL = 0, 1, 3
-- How many values each verdict takes in the list that `wire.Request._verdicts` makes.
local VERDICT = 8

local function ack(q, row, id, result, keep)
  q.done = q.done + row.count
  if row.hold > 0 and is_unique(row) then
    write_note('hold', hold_name(q, row.slot), row.id, row.hold)
  end
  if keep > 0 then write_note('result', id ~= '' and id or row.id, blob(result), keep) end
  remove(q, row, 'claimed')
end

local function come_back(q, row)
  if supersedes(row) then
    local newest = get(q.stores.slots, row.slot)
    if newest and newest ~= row.name then return remove(q, row, 'claimed') end
    set(q.stores.slots, row.slot, row.name)
  end
  release(q, row, 'claimed')
end

-- `more` is the follow-ups of an ack, or what else a retry or a failure has.
local function apply(q, row, follow_ups, action, _, _, _, id, result, keep, more)
  if action == ACK then
    for i = 1, more and #more or 0 do follow_ups[#follow_ups + 1] = more[i] end
    return ack(q, row, id, result, keep)
  end
  row.due = 0
  if action == RETURN then return come_back(q, row) end
  local history, delay, pause, breaks_group = unpack(more)
  row.history = blob(history)
  if row.id == '' and id ~= '' then
    -- A plain message that was sent twice has a twin, which may have taken the id.
    row.id = id
    while get(ids, row.id) do row.id = row.id .. '+' end
    index(q, row)
  end
  if action == FAIL then
    row.failed = true
    if is_unique(row) then leave_slot(q, row) end
    if breaks_group then break_group(row) end
  else
    row.due = NOW + delay
    if pause > 0 then q.paused_until = max(q.paused_until, NOW + pause) end
  end
  come_back(q, row)
end

local function by_seq(a, b)
  return a.seq < b.seq
end

local function claim_order(lifo)
  return function(a, b)
    local first, second = priority_of(a), priority_of(b)
    if first ~= second then return first > second end
    if lifo then return by_seq(b, a) end
    return by_seq(a, b)
  end
end

-- Walk rows and verdicts together, both in order of seq, and cut rows at the verdicts' edges.
-- Returns the rows that are left, and how many messages were settled as started and as not.
local function judge(q, rows, verdicts)
  local left, follow_ups, started, unstarted, at = {}, {}, 0, 0, 1
  for i = 1, #rows do
    local row = rows[i]
    while row do
      local seq, count, has_started = verdicts[at + 1], verdicts[at + 2], verdicts[at + 3]
      if not seq or seq >= row.seq + row.count then
        left[#left + 1], row = row, nil
      elseif seq + count <= row.seq then
        at = at + VERDICT
      elseif seq > row.seq then
        left[#left + 1], row = row, cut(q, row, 'claimed', seq - row.seq)
      else
        local rest = row.count > 1 and cut(q, row, 'claimed', seq + count - row.seq)
        if has_started then started = started + row.count else unstarted = unstarted + row.count end
        apply(q, row, follow_ups, unpack(verdicts, at, at + VERDICT - 1))
        row = rest
      end
    end
  end
  put(follow_ups)
  return left, started, unstarted
end

-- Returns false if the claim is lost.
local function settle(q, token, verdicts, busy, if_expired)
  local claim = get(claims, token)
  if not claim or claim.queue ~= q.name then return false end
  if if_expired and score(leases, token) > NOW then return false end
  local rows = get_many(q.stores.rows, claim.names)
  local shuffled = claim.lifo or priority_of(rows[1]) ~= priority_of(rows[#rows])
  if shuffled then table.sort(rows, by_seq) end
  local left, started, unstarted = judge(q, rows, verdicts)
  if started + unstarted == 0 then return true end
  q.runs, q.busy = q.runs + started, q.busy + busy
  if unstarted > 0 and claim.logged > 0 then refund(q, claim, unstarted) end
  if shuffled then table.sort(left, claim_order(claim.lifo)) end
  claim.names = {}
  for i = 1, #left do claim.names[i] = left[i].name end
  set(claims, token, #left > 0 and claim)
  if #left == 0 then set(leases, token, false) end
  return true
end
