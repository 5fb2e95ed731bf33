-- ARGV has the numbers of some pages. Returns those that are still there.
local oldest = redis.call('LINDEX', KEYS.generations, 0)
local reply = {}
for _, number in ipairs(oldest and ARGV or {}) do
  local index = tonumber(number) - struct.unpack('>I7', oldest)
  reply[#reply + 1] = index >= 0 and redis.call('LINDEX', KEYS.pages, index) or nil
end
return reply
