-- ARGV[1] is the time of the oldest event to keep.
while true do
  local oldest = redis.call('LINDEX', KEYS.generations, 0)
  if not oldest or select(5, struct.unpack(GENERATION, oldest)) >= tonumber(ARGV[1]) then return {} end
  dropGeneration()
end
