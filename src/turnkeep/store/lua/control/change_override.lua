-- Notes any change that was made to the override key directly, then applies a change of our own.
-- KEYS: override, state, audit.  ARGV: change (JSON), audit length, a reading that is known to be valid.
-- A reading is '' for no key, '=' and the value for a string, or '!' for any other type.
local override, state, audit = KEYS[1], KEYS[2], KEYS[3]
local change = cjson.decode(ARGV[1])

-- A full Redis lets a script go on writing once it has begun, and a delete is always allowed.
redis.call('HDEL', state, '')

local function record(actor, action, before, after, reason)
  redis.call('XADD', audit, 'MAXLEN', ARGV[2], '*',
    'actor', actor, 'action', action, 'before', before, 'after', after, 'reason', reason)
end

local function see(reading)
  redis.call('HSET', state, 'seen', reading)
  redis.call('HINCRBY', state, 'revision', 1)
end

local function number(field)
  return tonumber(redis.call('HGET', state, field) or 0)
end

local value = redis.pcall('GET', override)
local before = type(value) == 'table' and '!' or value and '=' .. value:sub(1, 100) or ''
local seen = redis.call('HGET', state, 'seen') or ''
if before ~= seen then
  record('redis-cli', before == '' and 'clear' or 'set', seen, before, 'Written straight to Redis')
  see(before)
end
if ARGV[3] == before and (redis.call('HGET', state, 'good') or '') ~= before then
  redis.call('HSET', state, 'good', before)
end

if not change.action then return 1 end
if change.revision and change.revision ~= number('revision') then return 0 end
if change.version and change.version ~= number('version') then return 0 end

local after = change.reading or before
if change.reading then
  if after == '' then redis.call('DEL', override) else redis.call('SET', override, after:sub(2)) end
  see(after)
  redis.call('HSET', state, 'good', after)
end
if change.rollout then
  redis.call('HSET', state, 'rollout', change.rollout)
  redis.call('HINCRBY', state, 'version', 1)
  if change.reading then redis.call('HSET', state, 'rollout_revision', number('revision')) end
end
record(change.actor, change.action, before, after, change.reason)
return 1
