-- What the scripts that repair a shard have after the prelude.

local function lists(set, place) return redis.call('ZSCORE', set, place) ~= false end

local function isListed(place) return lists(waiting, place) or lists(parked, place) or lists(copyPlaces, place) end

-- setAside parks a message that cannot be sent as it is. A copy stays a copy.
local function setAside(set, place, remark)
  if set == copyPlaces then return end
  if set == waiting then
    redis.call('ZREM', waiting, place)
    redis.call('HDEL', flying, idOf(place))
    enlist(parked, {place})
    tally({place}, -1)
  end
  redis.call('HSET', remarks, idOf(place), remark)
  summarize(laneOf(place))
end

-- mend looks at a place that a set lists, and reports whether it had to repair it. If the message
-- is listed elsewhere, the place is removed. Otherwise its entry is made anew, with the one key that
-- the caller knows, if any. What is not known is taken to be the worse: it is pinned, and maybe sent.
local function mend(set, place, key)
  local id, home, other = idOf(place), entries, copies
  if set == copyPlaces then home, other = copies, entries end
  local entry = redis.call('HGET', home, id)
  local whole = isWhole(entry, id)
  if whole and placeOf(entry) == place then return false end

  if redis.call('HEXISTS', other, id) == 1 or whole and isListed(placeOf(entry)) then
    redis.call('ZREM', set, place)
    summarize(laneOf(place))
    countCopies({place})
    return true
  end
  local size = redis.call('HSTRLEN', payloads, id)
  local rebuilt = struct.pack('>I4c0I4BI8', #place, place, size, PINNED + MAYBE_SENT, 0)
  if key ~= '' then rebuilt = rebuilt .. struct.pack('>I4c0', #key, key) end
  redis.call('HSET', home, id, rebuilt)
  local rest = size > 0 and 'its payload is there, so it can be retried' or 'so is its payload, so it can only be cancelled'
  setAside(set, place, 'its entry in Redis is missing or damaged; ' .. rest)
  return true
end

