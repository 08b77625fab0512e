#!lua
-- Store entries. With no allow-oom flag, a full server refuses the script before it starts.
--#include messages
--#include senders
--#include once

local sender, serial = ARGV[1], ARGV[2]
if is_resend then
  local kept = cmsgpack.unpack(read_note('turned-away', sender) or cmsgpack.pack({}))
  return kept[1] == serial and kept[2] or {}
end

local entries, mark = request(3)
if mark then
  local kind, name, count, keep = unpack(mark)
  if tonumber(count) <= (tonumber(read_note(kind, name) or '') or -INF) then return {} end
  write_note(kind, name, count, keep)
end
local turned_away = put(entries)
if turned_away[1] then
  write_note('turned-away', sender, cmsgpack.pack({serial, turned_away}), SENDER_MEMORY)
end
tidy_notes()
forget_old_senders()
commit()
return turned_away
