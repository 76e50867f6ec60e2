-- Adds one batch of a process's counts, once.
-- KEYS: the process's last batch number, the evidence, then one time bucket for each resolution.
-- ARGV: batch number, counts (JSON), evidence rows (JSON), then a lifetime for each key.
if redis.call('GET', KEYS[1]) == ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1])

for group, row in pairs(cjson.decode(ARGV[3])) do
  for column, sum in ipairs(cjson.decode(redis.call('HGET', KEYS[2], group) or '[]')) do
    row[column] = (row[column] or 0) + sum
  end
  redis.call('HSET', KEYS[2], group, cjson.encode(row))
end

local counts = cjson.decode(ARGV[2])
for bucket = 3, #KEYS do
  for name, count in pairs(counts) do redis.call('HINCRBY', KEYS[bucket], name, count) end
end

for index, key in ipairs(KEYS) do redis.call('EXPIRE', key, ARGV[3 + index]) end
return 1
