-- ARGV[1] is the most items to return of one list. Then come a list's name, a first position
-- or nothing, and a last position, for each list. Returns the items of each.
local most = tonumber(ARGV[1]) * ITEM
local reply = {}
for i = 2, #ARGV, 3 do
  local last = ARGV[i + 2]
  local parts = {}
  local room = most
  walk(ARGV[i], ARGV[i + 1] ~= '' and ARGV[i + 1], function(items)
    local size = rank(items, #items / ITEM, last, 0) * ITEM
    if items:sub(size + 1, size + POSITION) == last then size = size + ITEM end
    push(parts, items:sub(1, math.min(size, room)))
    room = room - size
    return room <= 0 or size < #items
  end, 2) -- so a list of one page takes one command
  push(reply, table.concat(parts))
end
return reply
