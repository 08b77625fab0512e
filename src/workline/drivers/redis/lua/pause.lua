#!lua flags=allow-oom
-- Set when a queue's pause ends.
--#include queues

local queue, seconds = request()
local q = queue_named(queue)
q.wake = NOW + seconds < q.paused_until
-- Even a resume leaves a record, which makes the queue known.
q.paused_until, q.record = seconds > 0 and NOW + seconds or 0, nil
commit()
