#!lua
-- Store one plain message. ARGV: sender, number, priority, queue, a newline and the message.
--
-- Most calls only append to the queue's open run, and return before the shared code is even
-- defined. The run's key holds the priority and the second, so a change of either starts a new one.
--#include once
if is_resend then return end

-- A run is sealed before it outgrows this size class of the allocator.
local FULL = 8192 - 16
local line = ARGV[5]
local run = KEYS[1] .. 'open:' .. ARGV[2]:sub(1, -7) .. ':' .. ARGV[3] .. ':' .. ARGV[4]
local size = redis.call('APPEND', run, line)
local is_new = size == #line
if is_new then
  -- Until the queue knows of it, the key must not exist: an error below would leave it behind,
  -- and it would swallow later messages.
  redis.call('DEL', run)
elseif size + #line <= FULL then
  return
end

--#include queues
--#include senders

local q = queue_named(ARGV[4])
seal(q)
if is_new then
  q.open_run, q.open_band, q.open_since = run, band_of(tonumber(ARGV[3])), NOW
else
  forget_old_senders()
end
commit()
if is_new then call('SET', run, line) end
