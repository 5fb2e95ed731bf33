-- Stops a script unless its shard is there, in the format that it knows.
local state = redis.call('HMGET', KEYS.state, 'format', 'term', 'messages')
if not state[1] then return redis.error_reply('LOST the shard is gone') end
if state[1] ~= '2' then return redis.error_reply('NEWER the shard has another format') end
local term = state[2]
local messages = tonumber(state[3]) or 0

-- countMessages also gives WAIT something to wait for. A repeated write changes
-- nothing else, and its first attempt may not have reached the replicas.
local function countMessages(change)
  redis.call('HSET', KEYS.state, 'messages', math.max(messages + change, 0))
end
