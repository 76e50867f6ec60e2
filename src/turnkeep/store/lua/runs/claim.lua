-- Claims a natural id, and with it the user's quota and the conversation's turn: all of them or none.
-- ARGV: options, input, each new message, then digest and data pairs of their attachments.
local phase, token = unpack(redis.call('HMGET', run, 'phase', 'token'))
if phase and phase ~= 'void' then
  return reply(token == o.fields.token and 'claimed' or 'duplicate')
end
if o.only_if_held then return {'refused'} end
if o.staged and redis.call('STRLEN', o.staged) ~= o.staged_bytes then return {'unstaged'} end

local head, previous_head
if conversation then
  local live_run
  previous_head, live_run = unpack(redis.call('HMGET', conversation, 'head', 'live'))
  local live_phase = live_run and redis.call('HGET', chat_run_key(o.chat_runs, live_run), 'phase')
  if is_unfinished(live_phase) and live_phase ~= 'waiting' then return {'busy', live_run} end
  head = o.parent or previous_head or 'root'
  local parent = head ~= 'root' and redis.call('HGET', messages, head)
  if head ~= 'root' and not parent then return {'unknown_parent'} end
  if o.message_count == 0 and not (parent and string.find(parent, '^%S+ user ')) then return {'nothing_to_answer'} end
  o.waiting_run = live_phase == 'waiting' and live_run
end

if o.concurrency then
  if redis.call('SCARD', live) >= o.concurrency then return {'too_many_turns'} end
  if tonumber(redis.call('GET', rate) or 0) >= o.per_minute then return {'rate_limited', redis.call('PTTL', rate)} end
end
if o.waiting_run then return {'waiting', o.waiting_run} end

if o.concurrency then
  if redis.call('INCR', rate) == 1 then expire(60, rate) end
  redis.call('SADD', live, o.run_id)
  expire(o.live_ttl, live)
end

local fields = o.fields
if conversation then
  for i = 1, o.message_count do
    local id = o.message_prefix .. i
    redis.call('HSET', messages, id, head .. ' ' .. ARGV[2 + i])
    head = id
  end
  for i = 3 + o.message_count, #ARGV, 2 do redis.call('HSETNX', attachments, ARGV[i], ARGV[i + 1]) end
  redis.call('HSETNX', conversation, 'created', now)
  redis.call('HSETNX', conversation, 'title', o.title)
  redis.call('HSET', conversation, 'v', fields.v, 'head', head, 'live', o.run_id, 'updated', now)
  redis.call('SADD', conversation_runs, o.run_id)
  redis.call('ZADD', listing, now, fields.conversation)
  for i = 10, 14 do redis.call('PERSIST', KEYS[i]) end
  fields.head, fields.previous_head, fields.added = head, previous_head or '', o.message_count
end

fields.phase, fields.since, fields.overdue, fields.fence = 'claimed', now, 0, ''
-- A job's void claim may hold the journal of an earlier attempt, which carries on.
if not phase then fields.frames, fields.entries = 0, 0 end
if not (phase and redis.call('HEXISTS', run, 'attempts') == 1) then fields.created = now end
set(fields)
if o.staged then redis.call('RENAME', o.staged, input) else redis.call('SET', input, ARGV[2]) end
expire(o.live_ttl, input, run, frames, journal)
look_again_in(o.due_ms)

redis.call('ZADD', recent, now, o.member)
redis.call('ZREMRANGEBYSCORE', recent, 0, now - o.run_ttl * 1000)
expire(o.run_ttl, recent)
return reply('claimed')
