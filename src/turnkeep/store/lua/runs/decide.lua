-- Stores a verdict on one approval, or with no call named, on all that are pending. Each is answered once.
local phase, since = unpack(redis.call('HMGET', run, 'phase', 'since'))
if not phase or phase == 'void' then return reply('missing') end

if o.call then
  local state, answer = unpack(redis.call('HMGET', run, 'approval:' .. o.call, 'answer:' .. o.call))
  if not state then return reply('unknown') end
  if answer == o.nonce then return reply('decided') end
  if state ~= 'pending' then return reply('answered') end
  if phase == 'sealed' or phase == 'ended' then return reply('over') end
  set({['approval:' .. o.call] = o.verdict, ['answer:' .. o.call] = o.nonce})
elseif phase == 'waiting' and since + o.wait_ms <= now then
  for _, field in ipairs(pending_approvals()) do redis.call('HSET', run, field, o.verdict) end
end

if phase == 'waiting' and #pending_approvals() == 0 then
  redis.call('HINCRBY', run, 'waited', now - since)
  set({phase = 'ready', since = now, overdue = 0})
  redis.call('SADD', live, o.run_id)
  expire(o.live_ttl, live)
  look_again_in(o.due_ms)
end
return reply('decided')
