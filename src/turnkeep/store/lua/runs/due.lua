-- Hands out the members of a deadline index that are due, and puts them off so that only one caller gets each.
-- KEYS: the index. ARGV: how many at most, milliseconds until they are due again.
local due = redis.call('ZRANGEBYSCORE', KEYS[1], 0, now, 'LIMIT', 0, ARGV[1])
for _, member in ipairs(due) do redis.call('ZADD', KEYS[1], now + ARGV[2], member) end
return {now, due}
