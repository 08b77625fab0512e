-- Hashes and sorted sets that are changed in memory and written by `flush`, many members to a
-- command. That is far cheaper than a command for each, and a script that fails before it flushes
-- has changed nothing. No key is ever given a TTL, so no volatile-* policy can evict one.

local call, min, max, INF = redis.call, math.min, math.max, math.huge
local ROOT = KEYS[1]

local stamp = call('GET', ROOT .. 'format')
if stamp and stamp ~= FORMAT then
  return redis.error_reply('FORMAT ' .. stamp)
end

local clock = call('TIME')
local NOW = clock[1] + clock[2] / 1e6

-- `unpack` stops near 8,000 values. The step is even, to keep pairs together.
local STEP = 4000

local stores = {}

local function new_store(name, add, remove)
  local store = {key = ROOT .. name, add = add, remove = remove, changes = {}}
  stores[#stores + 1] = store
  return store
end

local function hash(name, decode, encode)
  local store = new_store(name, 'HSET', 'HDEL')
  store.cache, store.decode, store.encode = {}, decode, encode
  return store
end

local function sorted_set(name)
  return new_store(name, 'ZADD', 'ZREM')
end

-- Many of a hash's values. Each is as stored, not decoded, unless this script has set it.
local function peek(store, fields)
  local changes, values = store.changes, nil
  for first = 1, #fields, STEP do
    local found = call('HMGET', store.key, unpack(fields, first, min(first + STEP - 1, #fields)))
    values = values or found
    for i = first, first + #found - 1 do
      local changed = changes[fields[i]]
      if changed == nil then values[i] = found[i - first + 1] else values[i] = changed end
    end
  end
  return values or {}
end

-- A hash's value, or false. If the caller has peeked at it, that saves a command.
local function get(store, field, peeked)
  local value = store.changes[field]
  if value == nil then value = store.cache[field] end
  if value == nil then
    if peeked == nil then value = call('HGET', store.key, field) else value = peeked end
    value = value and store.decode and store.decode(value, field) or value
    store.cache[field] = value
  end
  return value
end

local function get_many(store, fields)
  local values = peek(store, fields)
  for i = 1, #fields do values[i] = get(store, fields[i], values[i]) end
  return values
end

-- Set a hash's value or a member's score. False removes it.
local function set(store, field, value)
  store.changes[field] = value
end

-- A member's score, or false.
local function score(store, member)
  local changed = store.changes[member]
  if changed ~= nil then return changed end
  local stored = call('ZSCORE', store.key, member)
  return stored and tonumber(stored)
end

local function write(command, key, arguments, count)
  for first = 1, count, STEP do
    call(command, key, unpack(arguments, first, min(first + STEP - 1, count)))
  end
end

local function flush(store)
  local changes, encode = store.changes, store.encode
  if not next(changes) then return end
  local added, adds, removed, removals = {}, 0, {}, 0
  local score_first = store.add == 'ZADD'
  for field, value in next, changes do
    if not value then
      removals = removals + 1
      removed[removals] = field
    elseif score_first then
      added[adds + 1] = value
      added[adds + 2] = field
      adds = adds + 2
    else
      added[adds + 1] = field
      added[adds + 2] = encode and encode(value) or value
      adds = adds + 2
    end
  end
  if not stamp then
    stamp = call('SET', ROOT .. 'format', FORMAT)
  end
  write(store.remove, store.key, removed, removals)
  write(store.add, store.key, added, adds)
  store.changes = {}
end

-- This is a script's last step, since it leaves the hashes' caches out of date.
local function flush_all()
  for i = 1, #stores do flush(stores[i]) end
end

-- ZRANGE, with this script's own changes in it.
local function range(store, ...)
  flush(store)
  return call('ZRANGE', store.key, ...)
end

-- Up to `limit` members whose score is a time that has come.
local function overdue(store, limit)
  return range(store, '-inf', NOW, 'BYSCORE', 'LIMIT', '0', limit)
end

local function lowest_score(store)
  return tonumber(range(store, '0', '0', 'WITHSCORES')[2] or INF)
end

-- Redis would cut a number in a reply down to an integer, and `tostring` to 14 digits.
local function decimal(number)
  return string.format('%.17g', number)
end

-- cmsgpack has no type for bytes, so a request holds their places in ARGV, or 0 for none.
local function blob(place)
  return ARGV[place] or ''
end

local function request(place)
  return unpack((cmsgpack.unpack(ARGV[place or 1])))
end
