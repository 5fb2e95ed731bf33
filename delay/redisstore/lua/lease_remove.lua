-- ARGV, for each claim: its queue, offset and token. Returns what became of each.
local reply = {}
for at = 1, #ARGV, 3 do
  local queue = ARGV[at]
  local lease = leaseAt(queue, ARGV[at + 1])
  local outcome = lease and 'superseded' or 'gone'
  if lease and lease:sub(9, 16) == ARGV[at + 2] then
    removeLease(queue, lease)
    outcome = 'removed'
  end
  reply[#reply + 1] = outcome
end
return reply
