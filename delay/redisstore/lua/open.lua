-- Finds a shard, or creates it. ARGV: what to do if it is missing ("report", "prepare", "create", or
-- "force" to create it whatever an old leader does); 1 if the schedule is in format 1; the shard's
-- number; and how many shards there are. Returns a word for how the shard is; see identity.go.
local ifMissing, number = ARGV[1], tonumber(ARGV[3])
local state = redis.call('HMGET', KEYS.state, 'format', 'upgrading')
if state[1] and state[1] ~= '2' then return redis.error_reply('NEWER the shard has another format') end
if state[1] then return {state[2] and 'upgrading' or 'ready'} end
if ifMissing == 'report' then return {'lost'} end

local hasLease = redis.call('TYPE', KEYS.lease).ok == 'hash'
if hasLease then
  -- A leader of format 1 gives a shard up when the shard's number picks another from the sorted list
  -- of replicas. It settles what it has sent first, so nothing is repeated.
  local at = now()
  local added = 0
  for n = 0, number do added = added + redis.call('ZADD', KEYS.replicas, at + 3000, ' upgrade ' .. n) end
  if added > 0 then notify('') end
  local lease = redis.call('HMGET', KEYS.lease, 'since', 'ttl')
  if lease[1] and at < lease[1] + lease[2] and ifMissing ~= 'force' then return {'led'} end
end
if ifMissing == 'prepare' then return {'prepared'} end

if not hasLease and ARGV[2] ~= '1' then
  redis.call('HSET', KEYS.state, 'format', '2', 'shards', ARGV[4])
  return {'ready'}
end

-- The fence. Every script and read of format 1 now fails on a key of the wrong type, before it writes.
-- A script that fails is not undone, so the commands that an account may lack come first.
redis.call('UNLINK', KEYS.tallies)
if redis.call('EXISTS', KEYS.entries) == 1 then
  redis.call('RENAME', KEYS.entries, KEYS.oldEntries)
end
if redis.call('EXISTS', KEYS.lanes) == 1 then
  redis.call('RENAME', KEYS.lanes, KEYS.oldLanes)
end
if redis.call('EXISTS', KEYS.index) == 1 then
  redis.call('RENAME', KEYS.index, KEYS.oldIndex)
end
local why = 'this schedule has been upgraded to format 2'
redis.call('SET', KEYS.lease, why)
redis.call('SET', KEYS.replicas, why)
redis.call('SET', KEYS.entries, why)
redis.call('SET', KEYS.lanes, why)
redis.call('SET', KEYS.index, why)
redis.call('HSET', KEYS.state, 'format', '2', 'shards', ARGV[4], 'upgrading', '1')
return {'upgrading'}
