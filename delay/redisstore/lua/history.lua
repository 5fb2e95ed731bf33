-- Writing the history. history.go describes it.

local GENERATION = '>I7I4I4I7I7'
-- What Redis spends on a page and on a bucket, besides their own bytes.
local PAGE_OVERHEAD, BUCKET_OVERHEAD = 8, 80

-- dropGeneration deletes the oldest, and returns how many bytes the history still takes.
local function dropGeneration()
  local oldest = redis.call('LPOP', KEYS.generations)
  if not oldest then
    redis.call('HDEL', KEYS.state, 'history')
    return 0
  end
  local first, pages, bytes = struct.unpack(GENERATION, oldest)
  redis.call('LTRIM', KEYS.pages, pages, -1)
  local fields = {}
  for bucket = 0, 63 do fields[bucket + 1] = struct.pack('>I7B', first, bucket) end
  redis.call('HDEL', KEYS.pageIndex, unpack(fields))
  return redis.call('HINCRBY', KEYS.state, 'history', -bytes)
end

-- remember is given a page, its time, the most bytes in all, and the most bytes and milliseconds for a
-- generation. Then comes a run for each of some buckets, after that bucket's number.
local function remember(args)
  local page, at = args[1], tonumber(args[2])
  local newest = redis.call('LINDEX', KEYS.generations, -1)
  local first, pages, bytes, began = 0, 0, 0, at
  if newest then first, pages, bytes, began = struct.unpack(GENERATION, newest) end
  if bytes >= tonumber(args[4]) or at - began > tonumber(args[5]) then
    first, pages, bytes, began = first + pages, 0, 0, at
  end

  local start, number = struct.pack('>I7', first), struct.pack('>I2', pages)
  local fields, changed = {}, {}
  for i = 6, #args do fields[i - 5] = start .. args[i]:sub(1, 1) end
  local added = #page + PAGE_OVERHEAD
  for n, stored in ipairs(redis.call('HMGET', KEYS.pageIndex, unpack(fields))) do
    local run = args[n + 5]
    changed[2 * n - 1] = fields[n]
    changed[2 * n] = (stored or '') .. number .. run:sub(2)
    added = added + #run + 1 + (stored and 0 or BUCKET_OVERHEAD)
  end
  redis.call('RPUSH', KEYS.pages, page)
  redis.call('HSET', KEYS.pageIndex, unpack(changed))
  local generation = struct.pack(GENERATION, first, pages + 1, bytes + added, began, at)
  if pages == 0 then
    redis.call('RPUSH', KEYS.generations, generation)
  else
    redis.call('LSET', KEYS.generations, -1, generation)
  end

  local total = redis.call('HINCRBY', KEYS.state, 'history', added)
  while total > tonumber(args[3]) do total = dropGeneration() end
end
