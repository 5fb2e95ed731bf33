-- Returns the next due time, how many places it has repaired, and then an entry and a payload
-- for each message. What it repairs is left out.
local term, serial, lane, after = ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local latest, most, room = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
if not leads(term) then return redis.error_reply('NOTLEADER the term is over') end

local from = '(' .. lane .. after
local places = redis.call('ZRANGEBYLEX', waiting, from, '[' .. lane .. struct.pack('>I8', latest) .. '\255', 'LIMIT', 0, most)
local ids = {}
for n, place in ipairs(places) do ids[n] = idOf(place) end

local mended, chosen, found = 0, {}, {}
for n, entry in ipairs(fetch(entries, ids)) do
  local place = places[n]
  if laneOf(place) ~= lane then -- it is too long or too short to be a place
    redis.call('ZREM', waiting, place)
    summarize(lane)
    mended = mended + 1
  elseif not isWhole(entry, ids[n]) or placeOf(entry) ~= place then
    mend(waiting, place, '')
    mended = mended + 1
  else
    room = room - sizeOf(entry)
    if room < 0 and #chosen > 0 then break end
    push(chosen, ids[n])
    push(found, entry)
  end
  from = '(' .. place
end
local following = redis.call('ZRANGEBYLEX', waiting, from, '(' .. lane .. '\255', 'LIMIT', 0, 1)[1]

local reply, taken = {string.format('%d', following and dueOf(following) or 0), ''}, {}
for n, payload in ipairs(fetch(payloads, chosen)) do
  if #(payload or '') == sizeOf(found[n]) then
    push(taken, chosen[n])
    push(reply, found[n], payload or '')
  else
    setAside(waiting, placeOf(found[n]), 'its payload in Redis is missing or damaged, so it can only be cancelled')
    mended = mended + 1
  end
end
reply[2] = tostring(mended)
if #taken == 0 then return reply end

touch()
local marks = {}
for n, mark in ipairs(fetch(flying, taken)) do
  if (tonumber(mark) or 0) < tonumber(serial) then push(marks, taken[n], serial) end
end
bulk('HSET', flying, marks)
return reply
