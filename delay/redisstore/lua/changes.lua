-- ARGV: an entry of the log of changes, and the most to return. Returns that entry and those that
-- follow it, or nothing if the log no longer has that entry. changes.go describes the log.
local seen, most = ARGV[1], tonumber(ARGV[2])
local oldest = redis.call('LINDEX', KEYS.changes, 0)
if not oldest or #oldest < 7 then return {} end
local at = struct.unpack('>I7', seen) - struct.unpack('>I7', oldest)
if at < 0 or at >= redis.call('LLEN', KEYS.changes) then return {} end
local entries = redis.call('LRANGE', KEYS.changes, at, at + most - 1)
if entries[1] ~= seen then return {} end
return entries
