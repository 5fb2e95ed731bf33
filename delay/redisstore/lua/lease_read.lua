-- ARGV: a queue; "from" and an offset, or "expired" and an expiry; the most leases to return.
local queue, bound, most = ARGV[1], ARGV[3], ARGV[4]
local reply = {}
if ARGV[2] == 'from' then
  local from = '[' .. queue .. bound
  for n, member in ipairs(redis.call('ZRANGEBYLEX', KEYS.leases, from, '(' .. queue .. '\255', 'LIMIT', '0', most)) do
    reply[n] = member:sub(#queue + 1)
  end
  return reply
end

local from, to = '[' .. queue .. bound:sub(1, 1), '(' .. queue .. bound .. '\255'
for _, member in ipairs(redis.call('ZRANGEBYLEX', KEYS.deadlines, from, to, 'LIMIT', '0', most)) do
  reply[#reply + 1] = leaseAt(queue, member:sub(-8))
end
return reply
