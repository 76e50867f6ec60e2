-- Takes the next alert that is due for sending, and hides it from other processes for a while.
-- KEYS: alerts by id, unsent ids by when they are due.  ARGV: now, hidden until.
local id = redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', ARGV[1], 'LIMIT', 0, 1)[1]
if not id then return false end
-- Removing it first lets the write through on a full Redis.
redis.call('ZREM', KEYS[2], id)
redis.call('ZADD', KEYS[2], ARGV[2], id)
return redis.call('HGET', KEYS[1], id)
