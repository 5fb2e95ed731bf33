-- ARGV: an owner, its lease in milliseconds, and the mark of an orphaned flight. Returns the term.
local owner, ttl, at = ARGV[1], tonumber(ARGV[2]), now()
local lease = redis.call('HMGET', KEYS.state, 'owner', 'since', 'ttl')
local holder, since, length = lease[1], tonumber(lease[2]), tonumber(lease[3])
if holder ~= owner then
  if holder and at < since then -- the clock went back, which must not prolong a dead owner's lease
    since = at
    redis.call('HSET', KEYS.state, 'since', since)
  end
  if holder and at < since + length then return redis.error_reply('NOTLEADER the lease is taken') end
  -- Terms keep up with the clock, so that none comes twice even if Redis loses writes.
  term = string.format('%d', math.max(tonumber(term or 0) + 1, at))
  -- The old owner may yet send what it claimed. With this mark,
  -- a message stays out of reach of edits until it is delivered or parked.
  local marks = {}
  for _, id in ipairs(redis.call('HKEYS', KEYS.flying)) do push(marks, id, ARGV[3]) end
  inChunks(marks, function(...) redis.call('HSET', KEYS.flying, ...) end)
  -- Redis keeps a hash of short values as a plain list, and reads through it for each field.
  redis.call('HSET', KEYS.flying, '', string.rep(' ', 256))
end
redis.call('HSET', KEYS.state, 'owner', owner, 'term', term, 'since', at, 'ttl', ttl)
if ttl == 0 then notify('') end
return {term}
