-- Claims. Their rows stay where they are, and a claim lists their names in the order to handle.
--#include queues

local function decode_claim(packed, token)
  local queue, names, lifo, logged, logged_until = unpack((cmsgpack.unpack(packed)))
  return {
    token = token, queue = queue, names = names, lifo = lifo, logged = logged,
    logged_until = logged_until,
  }
end

-- `logged` is how many starts it holds in the rate log, until `logged_until` (0 with no limit).
local function encode_claim(claim)
  return cmsgpack.pack({claim.queue, claim.names, claim.lifo, claim.logged, claim.logged_until})
end

local claims, leases = hash('claims', decode_claim, encode_claim), sorted_set('leases')

-- A claim as `wire.claim` reads it.
local function describe_claim(claim)
  local own, names, pieces = queue_named(claim.queue).stores, claim.names, {}
  prefetch(own.rows, names)
  prefetch(own.data, names)
  local rows, data = own.rows.values, own.data.values
  for i = 1, #names do
    local row = rows[names[i]]
    pieces[4 * i - 3] = row.seq
    pieces[4 * i - 2] = row.count
    pieces[4 * i - 1] = data[row.name]
    pieces[4 * i] = row.history
  end
  return {claim.token, claim.queue, claim.lifo and 1 or 0, claim.logged_until > 0 and 1 or 0, pieces}
end
