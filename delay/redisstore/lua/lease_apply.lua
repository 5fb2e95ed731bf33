-- ARGV, for each step: its queue, from, to and alone; the numbers of old and new leases; and those leases.
-- Returns "made" or "" for each step.
local function allows(queue, from, to, alone, first, olds)
  local next = redis.call('HGET', KEYS.cursors, queue)
  if not next or from ~= to and next ~= from or alone == '1' and firstLease(queue) then return false end
  for i = first, first + olds - 1 do
    if not redis.call('ZSCORE', KEYS.leases, queue .. ARGV[i]) then return false end
  end
  return true
end

local function add(queue, lease)
  local old = leaseAt(queue, lease:sub(1, 8))
  if old then removeLease(queue, old) end
  redis.call('ZADD', KEYS.leases, '0', queue .. lease)
  redis.call('ZADD', KEYS.deadlines, '0', deadlineOf(queue, lease))
end

local reply = {}
local at = 1
while at <= #ARGV do
  local queue, from, to, alone = unpack(ARGV, at, at + 3)
  local olds, news = tonumber(ARGV[at + 4]), tonumber(ARGV[at + 5])
  local first = at + 6
  at = first + olds + news
  local allowed = allows(queue, from, to, alone, first, olds)
  if allowed then
    if from ~= to then redis.call('HSET', KEYS.cursors, queue, to) end
    for i = first, first + olds - 1 do removeLease(queue, ARGV[i]) end
    for i = first + olds, at - 1 do add(queue, ARGV[i]) end
  end
  reply[#reply + 1] = allowed and 'made' or ''
end
return reply
