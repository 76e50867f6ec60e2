-- Gives a run its one final state: last frames, result, history, locks and outbox entry.
-- ARGV: options, last batch of frames, result, then each message for the conversation.
local stored = redis.call('HMGET', run, 'phase', 'fence', 'frames', 'entries', 'head', 'successor')
local phase, fence, count, entries, head, successor = unpack(stored)
-- All who complete a sealed run share one fence, and only one of them has written these frames.
if phase == 'ended' then
  return reply(redis.call('HGET', run, 'finisher') == o.fields.finisher and 'finished' or 'fenced')
end
if not phase or tonumber(count) < o.frames_before or tonumber(entries) < o.entries then return reply('lost') end
if fence ~= o.fence or tonumber(count) ~= o.frames_before then return reply('fenced') end

store_frames(frames, o.frames_after, ARGV[2])
local fields = o.fields
fields.phase, fields.frames, fields.ended, fields.since, fields.overdue = 'ended', o.frames_after, now, now, 0
set(fields)
redis.call('SET', result, ARGV[3], 'EX', o.run_ttl)
redis.call('DEL', journal)
redis.call('SREM', live, o.run_id)
expire(o.run_ttl, run, input)
expire(math.min(o.frames_ttl, o.run_ttl), frames)

if conversation and redis.call('HGET', conversation, 'live') == o.run_id then
  for i = 4, #ARGV do
    local id = o.message_prefix .. (i - 3)
    redis.call('HSET', messages, id, head .. ' ' .. ARGV[i])
    head = id
  end
  redis.call('HSET', conversation, 'head', head, 'updated', now)
  redis.call('HDEL', conversation, 'live')
  redis.call('ZADD', listing, now, o.conversation)
  if o.conversation_ttl then expire(o.conversation_ttl, unpack(KEYS, 10, 13)) end
end

look_again_in(o.due_ms)
if successor then signal() end
return reply('finished')
