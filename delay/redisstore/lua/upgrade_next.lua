-- ARGV[1] is how many to return. Returns "places" and the next places of format 1, or "ids" and the
-- ids of entries that no place lists. When nothing is left it ends the upgrade, and returns nothing.
local found = redis.call('ZRANGE', KEYS.waiting, 0, ARGV[1] - 1)
if #found == 0 then found = redis.call('ZRANGE', KEYS.parked, 0, ARGV[1] - 1) end
if #found > 0 then return {'places', unpack(found)} end
found = redis.call('HRANDFIELD', KEYS.oldEntries, ARGV[1])
if #found > 0 then return {'ids', unpack(found)} end

redis.call('UNLINK', KEYS.payloads, KEYS.remarks, KEYS.oldLanes, KEYS.oldIndex)
redis.call('HDEL', KEYS.state, 'upgrading')
return {}
