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

local function add_piece(pieces, seq, count, data, history)
  local at = #pieces
  pieces[at + 1] = seq
  pieces[at + 2] = count
  pieces[at + 3] = data
  pieces[at + 4] = history
end

local function read_pieces(claim)
  local own, pieces = queue_named(claim.queue).stores, {}
  local data = peek(own.data, claim.names)
  for i, row in ipairs(peek(own.rows, claim.names)) do
    local seq, count, history = head_of(row)
    add_piece(pieces, seq, count, data[i], history)
  end
  return pieces
end

-- A claim as `wire.claim` reads it. One that has just been made has its `pieces` at hand.
local function describe_claim(claim)
  local limited = claim.logged_until > 0
  return {
    claim.token, claim.queue, claim.lifo and 1 or 0, limited and 1 or 0,
    claim.pieces or read_pieces(claim),
  }
end
