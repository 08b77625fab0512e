#!lua flags=allow-oom
-- Extend leases, and return the tokens of the claims that are gone.
--#include claims

local tokens, lease = request()
local gone = {}
for _, token in ipairs(tokens) do
  if call('HEXISTS', claims.key, token) == 1 then
    set(leases, token, NOW + lease)
  else
    gone[#gone + 1] = token
  end
end
flush_all()
return gone
