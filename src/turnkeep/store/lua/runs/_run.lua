-- KEYS are a run's, then its conversation's if it has one. ARGV[1] holds the options as JSON.
local run, frames, journal, deadlines, input, result, recent, live, rate = unpack(KEYS)
local conversation, messages, attachments, conversation_runs, listing = unpack(KEYS, 10)
local o = cjson.decode(ARGV[1])

local function set(fields)
  local flat = {}
  for name, value in pairs(fields) do
    flat[#flat + 1] = name
    flat[#flat + 1] = value
  end
  if #flat > 0 then redis.call('HSET', run, unpack(flat)) end
end

local function look_again_in(ms)
  redis.call('ZADD', deadlines, now + ms, o.member)
end

local function expire(seconds, ...)
  for _, key in ipairs({...}) do redis.call('EXPIRE', key, seconds) end
end

local function reply(outcome)
  return {outcome, redis.call('HGETALL', run)}
end

-- Wakes the holder, so that it stops, and any successor that waits for the fence.
local function signal()
  redis.call('PUBLISH', o.signals, o.member)
end

local function pending_approvals()
  local fields, pending = redis.call('HGETALL', run), {}
  for i = 1, #fields, 2 do
    if fields[i + 1] == 'pending' and string.sub(fields[i], 1, 9) == 'approval:' then pending[#pending + 1] = fields[i] end
  end
  return pending
end
