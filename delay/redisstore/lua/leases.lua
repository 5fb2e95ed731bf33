-- What the scripts of a subscription share. leases.go describes the keys. No number there starts with
-- the byte 255, so that byte ends the range of what a prefix starts.

local function firstLease(prefix)
  return redis.call('ZRANGEBYLEX', KEYS.leases, '[' .. prefix, '(' .. prefix .. '\255', 'LIMIT', '0', '1')[1]
end

-- leaseAt returns the lease at an offset, without its queue, or nil.
local function leaseAt(queue, offset)
  local member = firstLease(queue .. offset)
  return member and member:sub(#queue + 1)
end

local function deadlineOf(queue, lease) return queue .. lease:sub(17, 25) .. lease:sub(1, 8) end

local function removeLease(queue, lease)
  redis.call('ZREM', KEYS.leases, queue .. lease)
  redis.call('ZREM', KEYS.deadlines, deadlineOf(queue, lease))
end
