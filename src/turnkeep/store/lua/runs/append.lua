-- Commits frames and journal entries together, if the writer has the fence and Redis has all that it acknowledged.
-- ARGV: fence, frames before, frames after, entries before, batch, key lifetime, lease ms or 0, member,
--       number of entries, the entries, then field and value pairs for the run.
local run, frames, journal, deadlines = unpack(KEYS)
local before, after, entries_before, entries = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[9])
local stored = redis.call('HMGET', run, 'fence', 'frames', 'entries')
local stored_frames, stored_entries = tonumber(stored[2]), tonumber(stored[3])

if not stored_frames or stored_frames < before or stored_entries < entries_before then return 'lost' end
if stored[1] ~= ARGV[1] then return 'fenced' end

-- Other counts mean that this very batch has landed already, and its reply was lost.
if stored_frames == before and stored_entries == entries_before then
  if after > before then
    store_frames(frames, ARGV[3], ARGV[5])
    if before == 0 then redis.call('EXPIRE', frames, ARGV[6]) end
  end
  for i = 10, 9 + entries do redis.call('RPUSH', journal, ARGV[i]) end
  if entries > 0 and entries_before == 0 then redis.call('EXPIRE', journal, ARGV[6]) end
  if after > before or entries > 0 then
    redis.call('HSET', run, 'frames', ARGV[3], 'entries', entries_before + entries, unpack(ARGV, 10 + entries))
  end
end

if ARGV[7] ~= '0' then
  local clock = redis.call('TIME')
  local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
  redis.call('HSET', run, 'since', now, 'overdue', 0)
  redis.call('ZADD', deadlines, now + ARGV[7], ARGV[8])
end
return 'ok'
