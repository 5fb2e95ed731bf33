-- ARGV[4...]: an id, a fate and a remark for each message. Returns a notice for each lane.
local term, serial = ARGV[2], tonumber(ARGV[3])
if not leads(term) then return redis.error_reply('NOTLEADER the term is over') end
touch()

local ids = {}
for i = 4, #ARGV, 3 do push(ids, ARGV[i]) end
local marks, found = fetch(flying, ids), fetch(entries, ids)

local landed, lifted, gone, goneKeys, aside, reasons, seen, changed = {}, {}, {}, {}, {}, {}, {}, {}
for n, id in ipairs(ids) do
  local fate = ARGV[3 * n + 2]
  if marks[n] and found[n] and not seen[id] then
    local place = placeOf(found[n])
    seen[id], changed[laneOf(place)] = true, true
    -- A settlement that was held up on its way must not end a later flight.
    if fate ~= 'return' or tonumber(marks[n]) < serial then push(landed, id) end
    if fate == 'remove' then
      push(lifted, place)
      push(gone, id)
      indexed(found[n], goneKeys)
    elseif fate == 'park' then
      push(lifted, place)
      push(aside, place)
      push(reasons, id, ARGV[3 * n + 3])
    end
  end
end
enlist(parked, aside)
bulk('HSET', remarks, reasons)
bulk('ZREM', waiting, lifted)
tally(lifted, -1)
bulk('ZREM', index, goneKeys)
bulk('HDEL', entries, gone)
bulk('HDEL', payloads, gone)
bulk('HDEL', flying, landed)

local notices = {}
for lane in pairs(changed) do push(notices, (summarize(lane))) end
return notices
