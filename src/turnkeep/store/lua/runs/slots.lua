-- A job's fleet-wide cap on analyses. Users take turns, and each user's jobs go in order.
-- A slot belongs to the job and not to a process, so the cap holds when workers die.
-- KEYS: holders by next check, users by turn, queue in lexical order, each queued job's place, state.
-- ARGV: ask, keep, leave or fill; the job; its user; the cap; milliseconds until a holder is checked.
local holders, users, queue, places, state = unpack(KEYS)
local action, job, user, cap = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])

local function next_number()
  return redis.call('HINCRBY', state, 'counter', 1)
end

local function first_of(name)
  return redis.call('ZRANGEBYLEX', queue, '[' .. name .. ' ', '(' .. name .. '!', 'LIMIT', 0, 1)[1]
end

local function dequeue(place)
  local name, queued = string.match(place, '^(%S*) %d+ (%S+)$')
  redis.call('ZREM', queue, place)
  redis.call('HDEL', places, queued)
  if not first_of(name) then redis.call('ZREM', users, name) end
  return queued
end

local own_place, paused = redis.call('HGET', places, job), redis.call('HEXISTS', state, 'paused')
-- A job between attempts waits out a pause too, or the outage would use its attempts up.
if action == 'ask' and paused == 1 then redis.call('ZREM', holders, job) end
if action == 'leave' then
  redis.call('ZREM', holders, job)
  if own_place then dequeue(own_place) end
elseif action ~= 'fill' and not own_place and not redis.call('ZSCORE', holders, job) then
  local number = next_number()
  local place = string.format('%s %015d %s', user, number, job)
  redis.call('ZADD', queue, 0, place)
  redis.call('HSET', places, job, place)
  redis.call('ZADD', users, 'NX', number, user)
end

local granted = {}
while paused == 0 and redis.call('ZCARD', holders) < cap do
  local name = redis.call('ZRANGE', users, 0, 0)[1]
  if not name then break end
  redis.call('ZADD', users, next_number(), name)
  granted[#granted + 1] = dequeue(first_of(name))
  redis.call('ZADD', holders, now + ARGV[5], granted[#granted])
end
local holding = redis.call('ZSCORE', holders, job) and 1 or 0
return {holding, granted, redis.call('ZCARD', holders), redis.call('ZCARD', queue), paused}
