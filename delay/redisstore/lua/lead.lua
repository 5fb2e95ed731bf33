-- Returns the term.
local owner, ttl, at = ARGV[2], tonumber(ARGV[3]), now()
local holder, term, since, length = unpack(redis.call('HMGET', lease, 'owner', 'term', 'since', 'ttl'))
if holder ~= owner then
  if holder and at < tonumber(since) then -- the clock went back, which must not prolong a dead owner's lease
    since = at
    redis.call('HSET', lease, 'since', since)
  end
  if holder and at < since + length then return redis.error_reply('NOTLEADER the lease is taken') end
  -- Terms keep up with the clock, so that none comes twice even if Redis loses writes.
  term = string.format('%d', math.max(tonumber(term or 0) + 1, at))
  -- The old owner may yet send what it claimed. With this mark,
  -- a message stays out of reach of edits until it is delivered or parked.
  local ids, marks, flagged = redis.call('HKEYS', flying), {}, {}
  for n, entry in ipairs(fetch(entries, ids)) do
    push(marks, ids[n], ORPHANED)
    if isWhole(entry, ids[n]) then push(flagged, ids[n], markMaybeSent(entry)) end
  end
  bulk('HSET', flying, marks)
  bulk('HSET', entries, flagged)
end
touch()
redis.call('HSET', lease, 'owner', owner, 'term', term, 'since', at, 'ttl', ttl)
if ttl == 0 then notify('') end
return {term}
