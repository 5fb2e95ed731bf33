-- takeFromFormat1 removes the messages that a plan writes in format 2. It reports false, and removes
-- nothing, if another process has taken one of them. Their entries in the old index stay until the end.
local function takeFromFormat1(nextList)
  local ids = nextList()
  local places = nextList()
  for n, id in ipairs(ids) do
    local left = redis.call('HEXISTS', KEYS.oldEntries, id) == 1
    left = left or redis.call('ZSCORE', KEYS.waiting, places[n])
    left = left or redis.call('ZSCORE', KEYS.parked, places[n])
    if not left then return false end
  end
  inChunks(ids, function(...)
    redis.call('HDEL', KEYS.oldEntries, ...)
    redis.call('HDEL', KEYS.payloads, ...)
    redis.call('HDEL', KEYS.remarks, ...)
  end)
  inChunks(places, function(...)
    redis.call('ZREM', KEYS.waiting, ...)
    redis.call('ZREM', KEYS.parked, ...)
  end)

  local lanes = {}
  for _, place in ipairs(places) do lanes[place:sub(1, -17)] = true end
  for lane in pairs(lanes) do
    local from, to = '[' .. lane, '(' .. lane .. '\255'
    local first = redis.call('ZRANGEBYLEX', KEYS.waiting, from, to, 'LIMIT', '0', '1')[1] or ''
    local head = #first >= 16 and struct.unpack('>I8', first, #first - 15) or 0
    local held = redis.call('ZLEXCOUNT', KEYS.waiting, from, to)
    local parked = redis.call('ZLEXCOUNT', KEYS.parked, from, to)
    redis.call('HSET', KEYS.oldLanes, lane, struct.pack('>I8I8I8', head, held, parked))
  end
  return true
end
