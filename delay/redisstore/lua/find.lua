-- ARGV: a key's bucket, the first and the last entry to look for, and the most to take from the
-- overflow. Returns the whole bucket, and then those entries.
local bucket = redis.call('HGET', KEYS.buckets, ARGV[1]) or ''
local entries = redis.call('ZRANGEBYLEX', KEYS.overflow, '[' .. ARGV[2], '[' .. ARGV[3], 'LIMIT', '0', ARGV[4])
return {bucket, table.concat(entries)}
