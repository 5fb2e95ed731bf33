-- ARGV: a queue, the serial that its mark must have, the new mark, and for a restart the next offset.
local queue, next = ARGV[1], ARGV[4]
local mark = redis.call('HGET', KEYS.marks, queue) or '\0\0\0\0\0\0\0\0'
if mark:sub(1, 8) ~= ARGV[2] then return {} end
redis.call('HSET', KEYS.marks, queue, ARGV[3])
if next ~= '' then
  redis.call('HSET', KEYS.cursors, queue, next)
  redis.call('ZREMRANGEBYLEX', KEYS.leases, '[' .. queue, '(' .. queue .. '\255')
  redis.call('ZREMRANGEBYLEX', KEYS.deadlines, '[' .. queue, '(' .. queue .. '\255')
end
return {'made'}
