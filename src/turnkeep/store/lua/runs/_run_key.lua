-- The key of another of the user's runs, which has the same hash tag. ':' is all that keys escape in a run id.
local function chat_run_key(prefix, run_id)
  return prefix .. string.gsub(run_id, ':', '%%3A')
end

local function is_unfinished(phase)
  return phase and phase ~= 'ended' and phase ~= 'void'
end
