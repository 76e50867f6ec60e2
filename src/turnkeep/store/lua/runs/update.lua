-- Compare-and-set on a run's record.
local phase, token, overdue = unpack(redis.call('HMGET', run, 'phase', 'token', 'overdue'))
if not o.phases[phase or ''] or (o.token and token ~= o.token) or (o.if_overdue and overdue == '0') then
  return reply('unchanged')
end
if o.lease_outbox then
  local holder, leased_until = unpack(redis.call('HMGET', run, 'outbox_holder', 'outbox_until'))
  if holder and holder ~= o.fields.outbox_holder and tonumber(leased_until) > now then return reply('unchanged') end
  o.fields.outbox_until = now + o.due_ms
end
if o.restart_clock then o.fields.since, o.fields.overdue = now, 0 end
set(o.fields)
if o.due_ms then look_again_in(o.due_ms) end
if o.keep_seconds then expire(o.keep_seconds, run, input, result) end
if o.signal then signal() end
return reply('changed')
