-- KEYS: alerts by id, unsent ids by when they are due.  ARGV: id, the count that was sent.
redis.call('ZREM', KEYS[2], ARGV[1])
local stored = redis.call('HGET', KEYS[1], ARGV[1])
if not stored then return end
local alert = cjson.decode(stored)
alert.sent_count = tonumber(ARGV[2])
redis.call('HSET', KEYS[1], alert.id, cjson.encode(alert))
if alert.digest and alert.count > alert.sent_count then redis.call('ZADD', KEYS[2], alert.ends_at, alert.id) end
