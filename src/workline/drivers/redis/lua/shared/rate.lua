-- The rate limit's sliding log. Each claim is one member, "starts:token", scored by when it stops
-- counting, and the queue's record holds their sum.
--#include queues

local function log_member(claim)
  return string.format('%d:', claim.logged) .. claim.token
end

local function log_starts(q, claim, count)
  claim.logged, q.logged = count, q.logged + count
  if count > 0 then set(q.stores.starts, log_member(claim), claim.logged_until) end
end

local function forget_old_starts(q)
  if q.logged == 0 then return end
  for _, member in ipairs(overdue(q.stores.starts, 1000)) do
    q.logged = q.logged - member:match('^%d+')
    set(q.stores.starts, member, false)
  end
end

local function refund(q, claim, count)
  local starts, member = q.stores.starts, log_member(claim)
  if score(starts, member) then
    set(starts, member, false)
    q.logged = q.logged - claim.logged
    log_starts(q, claim, claim.logged - count)
  end
end
