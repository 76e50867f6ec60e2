-- Adds a piece to a large value, if the pieces before it are all there and it has not landed already.
-- KEYS: the value so far. ARGV: its length before this piece, the piece, seconds to keep it.
if redis.call('STRLEN', KEYS[1]) == tonumber(ARGV[1]) then
  redis.call('APPEND', KEYS[1], ARGV[2])
  redis.call('EXPIRE', KEYS[1], ARGV[3])
end
