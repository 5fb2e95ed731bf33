-- ARGV[2...]: an entry and a payload for each message. With none it only shows that a write would work.
touch()
local places, ids = {}, {}
for i = 2, #ARGV, 2 do
  local place = placeOf(ARGV[i])
  places[i / 2], ids[i / 2] = place, idOf(place)
end

local newEntries, newPayloads, newPlaces, newKeys, seen, changed = {}, {}, {}, {}, {}, {}
for n, held in ipairs(fetch(entries, ids)) do
  local id, entry = ids[n], ARGV[2 * n]
  if not held and not seen[id] then
    seen[id], changed[laneOf(places[n])] = true, true
    push(newEntries, id, entry)
    push(newPayloads, id, ARGV[2 * n + 1])
    push(newPlaces, places[n])
    indexed(entry, newKeys)
  end
end
bulk('HSET', payloads, newPayloads)
bulk('HSET', entries, newEntries)
enlist(index, newKeys)
enlist(waiting, newPlaces)
for lane in pairs(changed) do announce(lane) end
return {}
