-- ARGV[1] names a connection and ARGV[2] numbers its put, so that a resend stores nothing. The
-- number is also about the time in microseconds, by which old names are dropped.
local is_resend = redis.call('ZADD', KEYS[1] .. 'senders', 'GT', 'CH', ARGV[2], ARGV[1]) == 0
if is_resend then
  -- WAIT covers what came before the connection's last write, so there has to be one.
  redis.call('INCR', KEYS[1] .. 'resends')
end
