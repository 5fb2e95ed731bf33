-- What every script of a shard starts with. layout.go describes the keys.
-- Scripts take and return strings: Lua's numbers cannot hold an id.
local lease, entries, payloads, waiting, parked, flying, remarks, lanes, index, replicas, tallies, receipts,
  copies, copyPlaces, copyLanes = unpack(KEYS)
local channel = ARGV[1]

-- Lua's stack limits how many arguments one command can have.
local CHUNK = 1000
-- The mark in flying of what a former leader claimed. It is above every serial number.
local ORPHANED = '9007199254740991'
-- The flags of an entry.
local PINNED, MAYBE_SENT = 1, 2

local function bulk(command, key, args)
  for i = 1, #args, CHUNK do
    redis.call(command, key, unpack(args, i, math.min(i + CHUNK - 1, #args)))
  end
end

-- fetch returns the values of a hash's fields, with false for those that it lacks.
local function fetch(key, fields)
  local values = {}
  for i = 1, #fields, CHUNK do
    for j, value in ipairs(redis.call('HMGET', key, unpack(fields, i, math.min(i + CHUNK - 1, #fields)))) do
      values[i + j - 1] = value
    end
  end
  return values
end

local function push(list, a, b)
  list[#list + 1] = a
  list[#list + 1] = b
end

-- enlist adds members to a sorted set. All scores are 0, so the bytes give the order.
local function enlist(key, members)
  local args = {}
  for _, member in ipairs(members) do push(args, '0', member) end
  bulk('ZADD', key, args)
end

local function now()
  local t = redis.call('TIME')
  return t[1] * 1000 + math.floor(t[2] / 1000)
end

-- touch gives WAIT something to wait for. A repeat changes nothing else, and the
-- first attempt may not have reached the replicas.
local function touch() redis.call('HINCRBY', lease, 'writes', 1) end

-- A notice is a hint, so an account that may not publish must not fail the script.
local function notify(text) redis.pcall('PUBLISH', channel, text) end

local function leads(term) return redis.call('HGET', lease, 'term') == term end

local function placeOf(entry) return (struct.unpack('>I4c0', entry)) end
local function laneOf(place) return place:sub(1, -17) end
local function dueOf(place) return #place >= 16 and struct.unpack('>I8', place, #place - 15) or 1 end
local function idOf(place) return place:sub(-8) end
local function sizeOf(entry) return (struct.unpack('>I4', entry, struct.unpack('>I4', entry) + 5)) end

-- isWhole reports whether an entry is there, is that of an id, and can be taken apart.
local function isWhole(entry, id)
  if not entry or #entry < 4 then return false end
  local placeEnd = 4 + struct.unpack('>I4', entry)
  if placeEnd < 28 or entry:sub(placeEnd - 7, placeEnd) ~= id then return false end
  local at = placeEnd + 14 -- the first key
  while at + 3 <= #entry do at = at + 4 + struct.unpack('>I4', entry, at) end
  return at == #entry + 1
end

-- markMaybeSent returns an entry with that flag set.
local function markMaybeSent(entry)
  local at = struct.unpack('>I4', entry) + 9
  return entry:sub(1, at - 1) .. string.char(bit.bor(entry:byte(at), MAYBE_SENT)) .. entry:sub(at + 1)
end

local function recountCopies(lane)
  local count = redis.call('ZLEXCOUNT', copyPlaces, '[' .. lane, '(' .. lane .. '\255')
  if count == 0 then redis.call('HDEL', copyLanes, lane) else redis.call('HSET', copyLanes, lane, count) end
end

-- countCopies follows places that have joined or left the unconfirmed copies.
local function countCopies(places)
  local changed = {}
  for _, place in ipairs(places) do changed[laneOf(place)] = true end
  for lane in pairs(changed) do recountCopies(lane) end
end

-- indexed appends an entry's members of the index to a list.
local function indexed(entry, list)
  local place, at = struct.unpack('>I4c0', entry)
  local position = place:sub(-16)
  at = at + 13
  while at <= #entry do
    local after = at + 4 + struct.unpack('>I4', entry, at)
    list[#list + 1] = entry:sub(at, after - 1) .. position
    at = after
  end
  return list
end

-- tally counts places that have joined (1) or left (-1) the waiting ones.
local function tally(places, change)
  local sums = {}
  for _, place in ipairs(places) do
    local minute = math.floor(dueOf(place) / 60000)
    sums[minute] = (sums[minute] or 0) + change
  end
  local function add(unit, number, sum)
    local field = string.format('%s%d', unit, number)
    local count = redis.pcall('HINCRBY', tallies, field, sum) -- a damaged count must not stop a script halfway
    if type(count) ~= 'number' or count <= 0 then redis.call('HDEL', tallies, field) end
  end
  for minute, sum in pairs(sums) do
    add('m', minute, sum)
    add('h', math.floor(minute / 60), sum)
  end
end

-- summarize brings a lane's summary up to date, and returns it as a notice, and its head.
local function summarize(lane)
  local from, to = '[' .. lane, '(' .. lane .. '\255'
  local first = redis.call('ZRANGEBYLEX', waiting, from, to, 'LIMIT', 0, 1)[1]
  local head, held = 0, 0
  if first then head, held = dueOf(first), redis.call('ZLEXCOUNT', waiting, from, to) end
  local aside = redis.call('ZLEXCOUNT', parked, from, to)
  local summary = struct.pack('>I8I8I8', head, held, aside)
  if held + aside == 0 then
    redis.call('HDEL', lanes, lane)
  else
    redis.call('HSET', lanes, lane, summary)
  end
  return summary .. lane, head
end

-- announce is summarize for a lane that has gained messages. The leader is told
-- only of an earlier head: it finds the rest when it gets there.
local function announce(lane)
  local old = redis.call('HGET', lanes, lane)
  local was = old and #old >= 8 and struct.unpack('>I8', old) or 0
  local notice, head = summarize(lane)
  if was == 0 or head < was then notify(notice) end
end
