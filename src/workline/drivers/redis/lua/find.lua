#!lua flags=no-writes
-- Look up an indexed message.
--#include index

local q, row = locate(request())
return row and describe(q, row, state_of(q, row))
