-- ARGV: the term, the claim's serial number, a list, the first position or nothing, the latest due
-- time, and the most messages and bytes. Returns some of the items that follow, and the claimed ones.
-- Then come an id and a mark for each message that keeps a higher mark than this claim's.
if term ~= ARGV[1] then return redis.error_reply('NOTLEADER the term is over') end
local serial = ARGV[2]
local latest, most, room = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])

local FOLLOWING = 24 * ITEM
local ids, parts = {}, {}
local count, following = 0, ''
walk(ARGV[3], ARGV[4] ~= '' and ARGV[4], function(items)
  if following ~= '' then
    following = following .. items:sub(1, FOLLOWING - #following)
    return true
  end
  for at = 1, #items, ITEM do
    local due, id, size = decode('>I7c8I4', items, at)
    room = room - size
    if due > latest or count >= most or room < 0 and count > 0 then
      following = items:sub(at, at + FOLLOWING - 1)
      push(parts, items:sub(1, at - 1))
      return #following == FOLLOWING or due <= latest or count == 0
    end
    count = count + 1
    ids[count] = id
  end
  push(parts, items)
end)

local reply = {following, table.concat(parts)}
if count == 0 then return reply end

local marks = {}
local size = 0
for n, mark in ipairs(collect(ids, function(...) return redis.call('HMGET', KEYS.flying, ...) end)) do
  if mark and (tonumber(mark) or 0) > tonumber(serial) then
    push(reply, ids[n], mark)
  else
    marks[size + 1] = ids[n]
    marks[size + 2] = serial
    size = size + 2
  end
end
inChunks(marks, function(...) redis.call('HSET', KEYS.flying, ...) end)
if size == 0 then countMessages(0) end
return reply
