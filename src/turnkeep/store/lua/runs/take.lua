-- Hands the fence to an executor. A holder that still renews its lease keeps it, whatever Temporal believes.
local phase, token, fence, since = unpack(redis.call('HMGET', run, 'phase', 'token', 'fence', 'since'))
if not phase then return reply('missing') end
local takeable = phase == 'claimed' or phase == 'started' or phase == 'ready' or phase == 'held'
if token ~= o.token or not takeable then return reply('over') end

local took_over = 0
if fence ~= o.fence then
  if phase == 'held' then
    local lease_left = math.max(since + o.lease_ms - now, o.patient and 500 or 0)
    if lease_left > 0 then
      set({successor = 1})
      return {'held', {}, lease_left}
    end
    redis.call('HINCRBY', run, 'attempts', 1)
    took_over = 1
    signal()
  end
  local fields = o.fields
  fields.phase, fields.fence, fields.since, fields.overdue = 'held', o.fence, now, 0
  set(fields)
  redis.call('HINCRBY', run, 'slices', 1)
  look_again_in(o.lease_ms)
end
return {'taken', redis.call('HGETALL', run), redis.call('LRANGE', journal, 0, -1), took_over}
