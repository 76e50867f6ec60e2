-- A run's state with the batches from a frame on, read at one instant.
-- KEYS: run, frames. ARGV: the first frame wanted plus one, most batches, most bytes.
local batches, size = {}, 0
for _, entry in ipairs(redis.call('XRANGE', KEYS[2], ARGV[1] .. '-0', '+', 'COUNT', ARGV[2])) do
  batches[#batches + 1] = entry[2][2]
  size = size + #entry[2][2]
  if size >= tonumber(ARGV[3]) then break end
end
return {redis.call('HMGET', KEYS[1], 'phase', 'frames', 'error'), batches, redis.call('EXISTS', KEYS[2])}
