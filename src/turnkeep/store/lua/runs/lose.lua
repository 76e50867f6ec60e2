-- Seals a run whose tail Redis lost, making its record anew if that is gone too.
-- Its last frames get ids above all that a client may have seen.
local phase, count = unpack(redis.call('HMGET', run, 'phase', 'frames'))
if phase == 'ended' then return reply('ended') end
if not phase then
  o.identity.created, o.identity.entries = now, 0
  set(o.identity)
  expire(o.live_ttl, run)
end
set({phase = 'sealed', fence = 'sealed', since = now, ending = o.ending, frames = math.max(count or 0, o.frames)})
look_again_in(o.due_ms)
signal()
return reply('sealed')
