-- Opens an episode, or counts a repeat in the open one.
-- KEYS: alerts by id, the latest id of each topic, ids by age, unsent ids by when they are due.
-- ARGV: alert (JSON), topic, seconds to gather repeats before sending ('' to send none), alerts to keep.
local alerts, topics, order, unsent = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local alert, gather = cjson.decode(ARGV[1]), tonumber(ARGV[3])

-- A full Redis lets a script go on writing once it has begun, and that is when an alert is needed.
redis.call('HDEL', alerts, '')

local stored = redis.call('HGET', alerts, redis.call('HGET', topics, ARGV[2]) or '')
local open = stored and cjson.decode(stored)
if open and open.ends_at > alert.last_at then
  open.count, open.last_at = open.count + alert.count, math.max(open.last_at, alert.last_at)
  if not alert.digest then
    open.ends_at = math.max(open.ends_at, alert.ends_at)
  elseif gather then
    redis.call('ZADD', unsent, 'NX', open.ends_at, open.id)
  end
  redis.call('HSET', alerts, open.id, cjson.encode(open))
  return 0
end

redis.call('HSET', alerts, alert.id, ARGV[1])
redis.call('HSET', topics, ARGV[2], alert.id)
if gather then redis.call('ZADD', unsent, alert.last_at + gather, alert.id) end
if redis.call('LPUSH', order, alert.id) > tonumber(ARGV[4]) then
  local oldest = redis.call('RPOP', order)
  redis.call('HDEL', alerts, oldest)
  redis.call('ZREM', unsent, oldest)
end
return 1
