-- ARGV: an owner, and for how many milliseconds it stands. Returns whether the shard is being
-- upgraded, and then the owners that are able to lead.
local owner, ttl, at = ARGV[1], tonumber(ARGV[2]), now()
local changes = redis.call('ZREMRANGEBYSCORE', KEYS.owners, '-inf', at)
-- An end too far off was set before the clock went back, perhaps by an owner that has died since.
if ttl > 0 then
  changes = changes + redis.call('ZREMRANGEBYSCORE', KEYS.owners, at + 2 * ttl, '+inf')
  changes = changes + redis.call('ZADD', KEYS.owners, at + ttl, owner)
else
  changes = changes + redis.call('ZREM', KEYS.owners, owner)
end
if changes > 0 then notify('') end
local reply = redis.call('ZRANGE', KEYS.owners, 0, -1)
table.insert(reply, 1, redis.call('HGET', KEYS.state, 'upgrading') or '')
return reply
