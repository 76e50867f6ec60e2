-- Gives up a claim and undoes what it held. The record stays, so that a start that went through late finds a dead token.
local phase, token, overdue = unpack(redis.call('HMGET', run, 'phase', 'token', 'overdue'))
if not phase or token ~= o.token then return reply('void') end
if phase ~= o.phase or (o.if_overdue and overdue == '0') then return reply('running') end

if conversation then
  local previous_head, added = unpack(redis.call('HMGET', run, 'previous_head', 'added'))
  for i = 1, tonumber(added) do redis.call('HDEL', messages, o.message_prefix .. i) end
  redis.call('SREM', conversation_runs, o.run_id)
  if previous_head == '' then
    redis.call('DEL', conversation, messages, attachments, conversation_runs)
    redis.call('ZREM', listing, o.conversation)
  else
    redis.call('HSET', conversation, 'head', previous_head)
    redis.call('HDEL', conversation, 'live')
    if o.conversation_ttl then expire(o.conversation_ttl, unpack(KEYS, 10, 13)) end
  end
  redis.call('HDEL', run, 'conversation', 'head')
end
redis.call('SREM', live, o.run_id)
set({phase = 'void', token = '', fence = '', since = now, overdue = 0})
if o.failed_attempt then redis.call('HINCRBY', run, 'attempts', 1) end

if redis.call('HEXISTS', run, 'attempts') == 1 then
  look_again_in(o.abandon_ms)
else
  redis.call('DEL', input)
  redis.call('ZREM', deadlines, o.member)
  redis.call('ZREM', recent, o.member)
end
redis.call('PUBLISH', frames, '')
return reply('void')
