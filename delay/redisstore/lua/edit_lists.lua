-- Changing the lists. Items are given in order and back to back, so a group that falls into one
-- page costs little more than one item.
local PAGE = 32 * ITEM

-- cut returns text without some items, or nil if it does not have them side by side.
local function cut(text, items)
  local at = text:find(items, 1, true)
  while at and at % ITEM ~= 1 do at = text:find(items, at + 1, true) end
  return at and text:sub(1, at - 1) .. text:sub(at + #items)
end

local function without(items, unwanted)
  local rest = cut(items, unwanted)
  if rest then return rest end
  for at = 1, #unwanted, ITEM do items = cut(items, unwanted:sub(at, at + ITEM - 1)) or items end
  return items
end

-- merged fills one gap between the items at a time, from the last to the first.
local function merged(items, more)
  local tail = ''
  local kept = #items / ITEM
  local left = #more / ITEM
  while left > 0 do
    local gap = rank(items, kept, more, (left - 1) * ITEM)
    local before = gap > 0 and rank(more, left - 1, items, (gap - 1) * ITEM) or 0
    tail = more:sub(before * ITEM + 1, left * ITEM) .. items:sub(gap * ITEM + 1, kept * ITEM) .. tail
    kept = gap
    left = before
  end
  return items:sub(1, kept * ITEM) .. tail
end

-- editLists is given the name of a list and some items, for each list. It replaces each page
-- that they fall into by what edit makes of the page's items and of those.
local function editLists(changes, edit)
  local old, new = {}, {}
  for i = 1, #changes, 2 do
    local list, given = changes[i], changes[i + 1]
    local left = #given / ITEM
    while left > 0 do
      local last = (left - 1) * ITEM
      local page = pageAt(list, given:sub(last + 1, last + POSITION))
      local items = page and itemsOf(page) or ''
      local before = items ~= '' and rank(given, left - 1, items, 0) or 0
      items = edit(items, given:sub(before * ITEM + 1, left * ITEM))
      left = before

      if page then push(old, page) end
      local size = math.ceil(#items / ITEM / math.ceil(#items / PAGE)) * ITEM -- of each new page
      for at = 1, #items, items == '' and 1 or size do push(new, '0', list .. items:sub(at, at + size - 1)) end
    end
  end
  inChunks(old, function(...) redis.call('ZREM', KEYS.order, ...) end)
  inChunks(new, function(...) redis.call('ZADD', KEYS.order, ...) end)
end
