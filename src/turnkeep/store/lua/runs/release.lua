-- Gives the fence back at a step boundary, for the next slice or to wait for approvals.
local fence, successor = unpack(redis.call('HMGET', run, 'fence', 'successor'))
if fence ~= o.fence then return reply('fenced') end

local fields = o.fields
fields.fence, fields.since, fields.overdue = '', now, 0
-- The user may have answered before the step's other tools finished.
if o.wait_ms and #pending_approvals() > 0 then
  fields.phase, fields.token = 'waiting', ''
  redis.call('SREM', live, o.run_id)
  look_again_in(o.wait_ms)
else
  fields.phase = 'started'
  look_again_in(o.due_ms)
end
set(fields)
if o.failed_attempt then redis.call('HINCRBY', run, 'attempts', 1) end
expire(o.live_ttl, run, frames, journal, input)
if successor then signal() end
return reply('released')
