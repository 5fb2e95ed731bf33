-- Returns the summaries of both formats as they are at one moment: how many items those of format 2
-- take, and then a field and a value for each summary.
local reply = redis.call('HGETALL', KEYS.summaries)
table.insert(reply, 1, tostring(#reply))
for _, text in ipairs(redis.call('HGETALL', KEYS.oldLanes)) do push(reply, text) end
return reply
