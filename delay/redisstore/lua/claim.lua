-- Returns the next due time, and then an entry and a payload for each message.
local term, serial, lane, after = ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local latest, most, room = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
if not leads(term) then return redis.error_reply('NOTLEADER the term is over') end

local from = '(' .. lane .. after
local places = redis.call('ZRANGEBYLEX', waiting, from, '[' .. lane .. struct.pack('>I8', latest) .. '\255', 'LIMIT', 0, most)
local ids = {}
for n, place in ipairs(places) do ids[n] = idOf(place) end

local found, taken = fetch(entries, ids), {}
for n, entry in ipairs(found) do
  if not entry then return redis.error_reply('DAMAGED a lane lists a message that is not there') end
  room = room - sizeOf(entry)
  if room < 0 and n > 1 then break end
  taken[n], from = ids[n], '(' .. places[n]
end
local following = redis.call('ZRANGEBYLEX', waiting, from, '(' .. lane .. '\255', 'LIMIT', 0, 1)[1]
local reply = {string.format('%d', following and dueOf(following) or 0)}
if #taken == 0 then return reply end

touch()
local marks = {}
for n, mark in ipairs(fetch(flying, taken)) do
  if not mark or tonumber(mark) < tonumber(serial) then push(marks, taken[n], serial) end
end
bulk('HSET', flying, marks)
for n, payload in ipairs(fetch(payloads, taken)) do push(reply, found[n], payload or '') end
return reply
