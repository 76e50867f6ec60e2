-- Deletes a conversation and its runs' content. Their claims stay, so that a repeated request brings nothing back.
-- KEYS: the conversation's. ARGV: its id, the prefix of its user's run keys.
local conversation, messages, attachments, runs, listing = unpack(KEYS)

local live_run = redis.call('HGET', conversation, 'live')
if live_run and is_unfinished(redis.call('HGET', chat_run_key(ARGV[2], live_run), 'phase')) then return live_run end

for _, run_id in ipairs(redis.call('SMEMBERS', runs)) do
  local run = chat_run_key(ARGV[2], run_id)
  if redis.call('HGET', run, 'conversation') == ARGV[1] then
    redis.call('HSET', run, 'erased', 1)
    redis.call('UNLINK', run .. ':frames', run .. ':journal', run .. ':input', run .. ':result')
  end
end
redis.call('ZREM', listing, ARGV[1])
redis.call('UNLINK', conversation, messages, attachments, runs)
