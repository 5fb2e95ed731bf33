-- ARGV: a bucket, and a hash. For each generation whose bucket may have the hash, returns the number of
-- its first page, and that bucket. The oldest comes first.
local fields, reply = {}, {}
for n, generation in ipairs(redis.call('LRANGE', KEYS.generations, 0, -1)) do
  fields[n] = generation:sub(1, 7) .. ARGV[1]
end
for n, bucket in ipairs(collect(fields, function(...) return redis.call('HMGET', KEYS.pageIndex, ...) end)) do
  if bucket and bucket:find(ARGV[2], 1, true) then
    push(reply, string.format('%d', (struct.unpack('>I7', fields[n]))), bucket)
  end
end
return reply
