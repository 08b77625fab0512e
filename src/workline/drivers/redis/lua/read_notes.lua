#!lua flags=no-writes
-- Read the unexpired notes of a kind, or one of them, as names and values in turn.
--#include notes

local kind, name = request()
local store, found = notes_of(kind), {}
local stored = name and {name, get(store, name)} or call('HGETALL', store.key)
for i = 1, #stored, 2 do
  local value = unexpired(stored[i + 1])
  if value then
    found[#found + 1] = stored[i]
    found[#found + 1] = value
  end
end
return found
