-- Keeping the index by key, the tallies and the lanes' summaries up to date.
local BUCKET = 48 * ITEM -- an entry of the index is as long as an item
local SUMMARY = 32

-- editIndex is given buckets, and for each the entries that leave and those that join.
local function editIndex(buckets, leaving, joining)
  local changed, emptied, overflowLeaving, overflowJoining = {}, {}, {}, {}
  for n, stored in ipairs(collect(buckets, function(...) return redis.call('HMGET', KEYS.buckets, ...) end)) do
    local entries = stored or ''
    if #entries % ITEM > 0 then entries = entries:sub(1, -1 - #entries % ITEM) end
    local gone, new = leaving[n] or '', joining[n] or ''
    for at = 1, #gone, ITEM do
      local entry = gone:sub(at, at + ITEM - 1)
      local rest = cut(entries, entry)
      if rest then entries = rest else push(overflowLeaving, entry) end
    end
    if #entries + #new <= BUCKET then
      entries = entries .. new
    else
      for at = 1, #new, ITEM do push(overflowJoining, '0', new:sub(at, at + ITEM - 1)) end
    end
    if entries == '' then push(emptied, buckets[n]) elseif entries ~= stored then push(changed, buckets[n], entries) end
  end
  inChunks(changed, function(...) redis.call('HSET', KEYS.buckets, ...) end)
  inChunks(emptied, function(...) redis.call('HDEL', KEYS.buckets, ...) end)
  inChunks(overflowLeaving, function(...) redis.call('ZREM', KEYS.overflow, ...) end)
  inChunks(overflowJoining, function(...) redis.call('ZADD', KEYS.overflow, ...) end)
end

-- editTallies is given hours, and for each some minutes (1 byte) with a change to their counts (4).
local function editTallies(hours, changes)
  local changed, emptied = {}, {}
  local empty = struct.pack('>I8', 0):rep(30)
  for n, counts in ipairs(collect(hours, function(...) return redis.call('HMGET', KEYS.tallies, ...) end)) do
    if not counts or #counts ~= #empty then counts = empty end
    for at = 1, #changes[n], 5 do
      local minute, change = decode('>Bi4', changes[n], at)
      local count = math.max(decode('>I4', counts, 4 * minute + 1) + change, 0)
      counts = counts:sub(1, 4 * minute) .. struct.pack('>I4', count) .. counts:sub(4 * minute + 5)
    end
    if counts == empty then push(emptied, hours[n]) else push(changed, hours[n], counts) end
  end
  inChunks(changed, function(...) redis.call('HSET', KEYS.tallies, ...) end)
  inChunks(emptied, function(...) redis.call('HDEL', KEYS.tallies, ...) end)
end

-- recount returns a list's new count, and its first due time. With no old count it reads the whole
-- list. A count that damage has made wrong still shows whether the list is empty.
local function recount(list, old, change)
  if old == 0 and change == 0 then return 0, 0 end
  local count, head = 0, 0
  walk(list, nil, function(items)
    if count == 0 and items ~= '' then head = decode('>I7', items) end
    count = count + #items / ITEM
    return old and count > 0
  end)
  if old and count > 0 then count = math.max(old + change, 1) end
  return count, head
end

-- summarize is given a lane, its name, and a packed change: how many have joined each of its three
-- lists, and the earliest due time among those that now wait, or 0. It returns the new summary.
local function summarize(lane, name, change, soon)
  local joined, parkedMore, copiedMore, earliest = decode('>i4i4i4I8', change)
  local stored = redis.call('HGET', KEYS.summaries, lane)
  local oldHead, held, parked, copies = 0, nil, nil, nil
  if stored and stored:sub(SUMMARY + 1) == name then oldHead, held, parked, copies = decode('>I8I8I8I8', stored) end

  local head
  held, head = recount('w' .. lane, held, joined)
  parked = recount('p' .. lane, parked, parkedMore)
  copies = recount('c' .. lane, copies, copiedMore)
  local summary = struct.pack('>I8I8I8I8', head, held, parked, copies) .. name
  if held + parked + copies == 0 then
    redis.call('HDEL', KEYS.summaries, lane)
    redis.call('HDEL', KEYS.laneNames, lane)
    return summary
  end
  redis.call('HSET', KEYS.summaries, lane, summary)
  if not stored then redis.call('HSET', KEYS.laneNames, lane, name) end

  -- The leader finds any other message in time, by its own polls.
  if earliest > 0 and (oldHead == 0 or earliest < oldHead or earliest <= soon) then
    notify(struct.pack('>I8', earliest) .. name)
  end
  return summary
end

-- A shard with no more lanes than this has no log of changes.
local FEW_LANES = 32

-- logChanges is given some new summaries. changes.go describes the log.
local function logChanges(summaries)
  if #summaries == 0 then return end
  local lanes = redis.call('HLEN', KEYS.summaries)
  if lanes <= FEW_LANES then
    redis.call('UNLINK', KEYS.changes)
    return
  end
  local newest = redis.call('LINDEX', KEYS.changes, -1) or ''
  local number, at = #newest >= 7 and decode('>I7', newest) or 0, now()
  for n, summary in ipairs(summaries) do summaries[n] = struct.pack('>I7I7', number + n, at) .. summary end
  inChunks(summaries, function(...) redis.call('RPUSH', KEYS.changes, ...) end)
  redis.call('LTRIM', KEYS.changes, -lanes, -1)
end
