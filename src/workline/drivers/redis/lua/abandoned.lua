#!lua flags=allow-oom
-- Read the given claims, or else sweep: read some expired claims and drop some expired notes.
--#include claims
--#include notes
--#include senders

local tokens = request()
if not tokens then
  tokens = overdue(leases, 32)
  drop_expired_notes(2000)
  forget_old_senders()
end
local found = {}
for _, token in ipairs(tokens) do
  local claim = get(claims, token)
  if claim then found[#found + 1] = describe_claim(claim) end
end
flush_all()
return found
