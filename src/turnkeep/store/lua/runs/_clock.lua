-- Redis's clock is the only one that deadlines use, so hosts need not agree on the time.
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
