-- ARGV[3...]: an id and a fate for each unconfirmed copy. Returns nothing.
if not leads(ARGV[2]) then return redis.error_reply('NOTLEADER the term is over') end
touch()

local ids = {}
for i = 3, #ARGV, 2 do push(ids, ARGV[i]) end

local resolved, places, gone, goneKeys, backEntries, backPlaces, seen, changed = {}, {}, {}, {}, {}, {}, {}, {}
for n, entry in ipairs(fetch(copies, ids)) do
  local id, fate = ids[n], ARGV[2 * n + 2]
  if (fate == 'return' or fate == 'remove') and isWhole(entry, id) and not seen[id] then
    local place = placeOf(entry)
    seen[id] = true
    push(resolved, id)
    push(places, place)
    if fate == 'return' then
      push(backEntries, id, entry)
      push(backPlaces, place)
      changed[laneOf(place)] = true
    else
      push(gone, id)
      indexed(entry, goneKeys)
    end
  end
end
bulk('HDEL', copies, resolved)
bulk('HDEL', remarks, resolved)
bulk('ZREM', copyPlaces, places)
countCopies(places)
bulk('HDEL', payloads, gone)
bulk('ZREM', index, goneKeys)
bulk('HSET', entries, backEntries)
enlist(waiting, backPlaces)
tally(backPlaces, 1)
for lane in pairs(changed) do announce(lane) end
return {}
