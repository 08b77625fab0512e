#!lua flags=allow-oom
-- Replace one layer of a queue's settings.
--#include queues

local queue, layer, limits = request()
local q = queue_named(queue)
q[layer], q.wake = blob(limits), true
commit()
