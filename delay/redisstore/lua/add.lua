-- ARGV[2...]: an entry, a payload and a state for each message. The state is empty, or for a
-- parked one a letter and its remark. With no message it only shows that a write would work.
touch()
local places, ids = {}, {}
for n = 1, (#ARGV - 1) / 3 do
  places[n] = placeOf(ARGV[3 * n - 1])
  ids[n] = idOf(places[n])
end

local newEntries, newPayloads, newPlaces, newKeys, aside, reasons, seen, changed = {}, {}, {}, {}, {}, {}, {}, {}
for n, held in ipairs(fetch(entries, ids)) do
  local id, entry, state = ids[n], ARGV[3 * n - 1], ARGV[3 * n + 1]
  if not held and not seen[id] then
    seen[id], changed[laneOf(places[n])] = true, true
    push(newEntries, id, entry)
    push(newPayloads, id, ARGV[3 * n])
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
return {}
