-- ARGV[3] is the new level and due time, as a place ends in them, or empty to cancel.
-- ARGV[4...5]: the place that the message must still have, or nothing; and 1 if it must be parked.
-- Returns the entry, state and remark as they were.
local id, change, seenPlace, seenParked = ARGV[2], ARGV[3], ARGV[4], ARGV[5] == '1'
local entry = redis.call('HGET', entries, id)
if not entry and redis.call('HEXISTS', copies, id) == 1 then return redis.error_reply('TOOLATE it is delivered') end
if not entry then return redis.error_reply('NOTFOUND no such message') end
if redis.call('HEXISTS', flying, id) == 1 then return redis.error_reply('TOOLATE it is in flight') end
if not isWhole(entry, id) then return redis.error_reply('DAMAGED its entry cannot be read') end
local place, remark = placeOf(entry), redis.call('HGET', remarks, id)
if seenPlace ~= '' and (seenPlace ~= place or seenParked ~= (remark ~= false)) then
  return redis.error_reply('CHANGED it is not as it was seen')
end
touch()

redis.call('ZREM', remark and parked or waiting, place)
if remark then redis.call('HDEL', remarks, id) else tally({place}, -1) end
bulk('ZREM', index, indexed(entry, {}))
summarize(laneOf(place))
if change == '' then
  redis.call('HDEL', entries, id)
  redis.call('HDEL', payloads, id)
else
  local moved = place:sub(1, -19) .. change .. id
  local edited = entry:sub(1, 4) .. moved .. entry:sub(#place + 5)
  redis.call('HSET', entries, id, edited)
  enlist(index, indexed(edited, {}))
  enlist(waiting, {moved})
  tally({moved}, 1)
  announce(laneOf(moved))
end
return {entry, remark and 'parked' or 'waiting', remark or ''}
