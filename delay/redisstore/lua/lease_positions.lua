-- Returns for each queue: its name, next offset and mark; the number of its leases; their lowest offset;
-- and the earliest deadline of those that are not last, and of those that are.
local function earliest(prefix)
  local first = redis.call('ZRANGEBYLEX', KEYS.deadlines, '[' .. prefix, '(' .. prefix .. '\255', 'LIMIT', '0', '1')[1]
  return first and first:sub(#prefix + 1, #prefix + 8) or ''
end

local reply = {}
local cursors = redis.call('HGETALL', KEYS.cursors)
for i = 1, #cursors, 2 do
  local queue = cursors[i]
  local mark = redis.call('HGET', KEYS.marks, queue) or ''
  local count = redis.call('ZLEXCOUNT', KEYS.leases, '[' .. queue, '(' .. queue .. '\255')
  local fields = {queue, cursors[i + 1], mark, tostring(count), '', '', ''}
  if count > 0 then
    fields[5] = firstLease(queue):sub(#queue + 1, #queue + 8)
    fields[6] = earliest(queue .. '\0')
    fields[7] = earliest(queue .. '\1')
  end
  for _, field in ipairs(fields) do reply[#reply + 1] = field end
end
return reply
