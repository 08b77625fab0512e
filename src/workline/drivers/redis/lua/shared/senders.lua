--#include store

-- Far longer than a request can be on its way.
local SENDER_MEMORY = 600

local function forget_old_senders()
  call('ZREMRANGEBYSCORE', ROOT .. 'senders', '-inf', (NOW - SENDER_MEMORY) * 1e6)
end
