-- Compare-and-swap on a field of KEYS[1]. Returns one item if it swapped, and none if not.
local field, old, value = ARGV[1], ARGV[2], ARGV[3]
if (redis.call('HGET', KEYS[1], field) or '') ~= old then return {} end
redis.call('HSET', KEYS[1], field, value)
if value == '' then redis.call('HDEL', KEYS[1], field) end
return {'swapped'}
