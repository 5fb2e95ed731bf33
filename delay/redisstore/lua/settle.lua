-- ARGV[4...]: for each message an id, a fate, a remark, and 1 if it may have been sent.
-- Returns a notice for each lane.
local term, serial = ARGV[2], tonumber(ARGV[3])
if not leads(term) then return redis.error_reply('NOTLEADER the term is over') end
touch()

local ids = {}
for i = 4, #ARGV, 4 do push(ids, ARGV[i]) end
local marks, found = fetch(flying, ids), fetch(entries, ids)

local landed, lifted, gone, goneKeys, aside, reasons, seen, changed = {}, {}, {}, {}, {}, {}, {}, {}
local flagged, keptIDs, keptEntries, keptPlaces = {}, {}, {}, {}
for n, id in ipairs(ids) do
  local fate, remark = ARGV[4 * n + 1], ARGV[4 * n + 2]
  -- A message whose entry was damaged during the flight is parked by the next claim or scan.
  if marks[n] and isWhole(found[n], id) and not seen[id] then
    local place = placeOf(found[n])
    seen[id], changed[laneOf(place)] = true, true
    -- A settlement that was held up on its way must not end a later flight.
    if fate ~= 'return' or (tonumber(marks[n]) or 0) < serial then push(landed, id) end
    if fate ~= 'return' then push(lifted, place) end
    if fate == 'remove' then
      push(gone, id)
      indexed(found[n], goneKeys)
    elseif fate == 'keep' then
      push(keptIDs, id)
      push(keptEntries, id, markMaybeSent(found[n]))
      push(keptPlaces, place)
      push(reasons, id, remark)
    else
      if ARGV[4 * n + 3] == '1' or marks[n] == ORPHANED then push(flagged, id, markMaybeSent(found[n])) end
      if fate == 'park' then
        push(aside, place)
        push(reasons, id, remark)
      end
    end
  end
end
bulk('HSET', entries, flagged)
enlist(parked, aside)
bulk('HSET', remarks, reasons)
bulk('HSET', copies, keptEntries)
enlist(copyPlaces, keptPlaces)
countCopies(keptPlaces)
bulk('HDEL', entries, keptIDs)
bulk('ZREM', waiting, lifted)
tally(lifted, -1)
bulk('ZREM', index, goneKeys)
bulk('HDEL', entries, gone)
bulk('HDEL', payloads, gone)
bulk('HDEL', flying, landed)

local notices = {}
for lane in pairs(changed) do push(notices, (summarize(lane))) end
return notices
