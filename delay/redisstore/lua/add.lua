-- ARGV[2...4]: the name of a receipt, or nothing; what it must hold; and what it is to hold.
-- ARGV[5...]: an entry, a payload and a state for each message. The state is empty, or for a
-- parked one a letter and its remark. With no message it only shows that a write would work.
-- Returns one item if it added them, and none if the receipt has changed.
touch()
if ARGV[2] ~= '' then
  if (redis.call('HGET', receipts, ARGV[2]) or '') ~= ARGV[3] then return {} end
  redis.call('HSET', receipts, ARGV[2], ARGV[4])
end
local places, ids = {}, {}
for n = 1, (#ARGV - 4) / 3 do
  places[n] = placeOf(ARGV[3 * n + 2])
  ids[n] = idOf(places[n])
end

local newEntries, newPayloads, newPlaces, newKeys, aside, reasons, seen, changed = {}, {}, {}, {}, {}, {}, {}, {}
local kept = redis.call('EXISTS', copies) == 1 and fetch(copies, ids) or {}
for n, held in ipairs(fetch(entries, ids)) do
  local id, entry, state = ids[n], ARGV[3 * n + 2], ARGV[3 * n + 4]
  if not held and not kept[n] and not seen[id] then
    seen[id], changed[laneOf(places[n])] = true, true
    push(newEntries, id, entry)
    push(newPayloads, id, ARGV[3 * n + 3])
    push(state == '' and newPlaces or aside, places[n])
    if state ~= '' then push(reasons, id, state:sub(2)) end
    indexed(entry, newKeys)
  end
end
bulk('HSET', payloads, newPayloads)
bulk('HSET', entries, newEntries)
bulk('HSET', remarks, reasons)
enlist(index, newKeys)
enlist(waiting, newPlaces)
enlist(parked, aside)
tally(newPlaces, 1)
for lane in pairs(changed) do announce(lane) end
return {'added'}
