-- A stream entry is a batch of encoded frames, and its id is the number of frames up to its end.
local function store_frames(key, count, batch)
  redis.call('XADD', key, count .. '-0', 'f', batch)
  redis.call('PUBLISH', key, batch)
end
