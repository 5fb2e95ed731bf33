-- ARGV[3...] are ids. Returns an entry, state, remark and payload for each that is
-- held; the payload is empty unless ARGV[2] asks for it.
local ids = {}
for i = 3, #ARGV do push(ids, ARGV[i]) end
local marks, reasons = fetch(flying, ids), fetch(remarks, ids)
local bodies = ARGV[2] == 'payloads' and fetch(payloads, ids) or {}
local kept = fetch(copies, ids)

local reply = {}
for n, entry in ipairs(fetch(entries, ids)) do
  if entry or kept[n] then
    push(reply, entry or kept[n], kept[n] and 'copy' or marks[n] and 'flying' or reasons[n] and 'parked' or 'waiting')
    push(reply, reasons[n] or '', bodies[n] or '')
  end
end
return reply
