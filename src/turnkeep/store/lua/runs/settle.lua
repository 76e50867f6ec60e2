-- Works off an ended run's outbox entry. Tells exactly one caller to report the run.
-- KEYS: run, deadlines, input. ARGV: nonce or '' from a caller that does not report, member, 1 to remove the entry, 1 to drop the input.
local run, deadlines, input = unpack(KEYS)
local phase, reporter = unpack(redis.call('HMGET', run, 'phase', 'reporter'))
if phase and phase ~= 'ended' then return 0 end
if phase and not reporter and ARGV[1] == '' then return 0 end -- left for the sweeper to report
if ARGV[3] == '1' then redis.call('ZREM', deadlines, ARGV[2]) end
if ARGV[4] == '1' then redis.call('DEL', input) end
if not phase then return 0 end
if not reporter then redis.call('HSET', run, 'reporter', ARGV[1]) end
return (not reporter or reporter == ARGV[1]) and 1 or 0
