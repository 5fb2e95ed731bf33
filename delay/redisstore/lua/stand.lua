-- Returns the owners that are able to lead.
local owner, ttl, at = ARGV[2], tonumber(ARGV[3]), now()
local changes = redis.call('ZREMRANGEBYSCORE', replicas, '-inf', at)
-- An end too far off was set before the clock went back, perhaps by an owner that has died since.
if ttl > 0 then
  changes = changes + redis.call('ZREMRANGEBYSCORE', replicas, at + 2 * ttl, '+inf')
  changes = changes + redis.call('ZADD', replicas, at + ttl, owner)
else
  changes = changes + redis.call('ZREM', replicas, owner)
end
if changes > 0 then notify('') end
return redis.call('ZRANGE', replicas, 0, -1)
