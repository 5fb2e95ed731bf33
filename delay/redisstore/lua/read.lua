-- ARGV[3...] are ids. Returns an entry, state, remark and payload for each that is
-- held; the payload is empty unless ARGV[2] asks for it. A damaged entry is empty.
local ids = {}
for i = 3, #ARGV do push(ids, ARGV[i]) end
local found, kept = fetch(entries, ids), fetch(copies, ids)
if #ids == 1 and not found[1] and not kept[1] then return {} end -- as for most of an import
local marks, reasons = fetch(flying, ids), fetch(remarks, ids)
local bodies = ARGV[2] == 'payloads' and fetch(payloads, ids) or {}

local reply = {}
for n, entry in ipairs(found) do
  entry = entry or kept[n]
  if entry then
    push(reply, isWhole(entry, ids[n]) and entry or '', kept[n] and 'copy' or marks[n] and 'flying' or reasons[n] and 'parked' or 'waiting')
    push(reply, reasons[n] or '', bodies[n] or '')
  end
end
return reply
