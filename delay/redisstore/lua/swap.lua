-- Compare-and-swap on one of the small values. Returns one item if it swapped, and none if not.
local field, old, value = ARGV[1], ARGV[2], ARGV[3]
if (redis.call('HGET', KEYS.values, field) or '') ~= old then return {} end
redis.call('HSET', KEYS.values, field, value)
if value == '' then redis.call('HDEL', KEYS.values, field) end
return {'swapped'}
