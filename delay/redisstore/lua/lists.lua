-- Reading the lists in the key "order". A list is cut into pages. Each page is one member:
-- the name of its list, and then some items, in order.
local NAME, ITEM, POSITION = 11, 19, 15
local decode, floor = struct.unpack, math.floor

-- itemsOf leaves out the end of a damaged page.
local function itemsOf(page) return page:sub(NAME + 1, #page - (#page - NAME) % ITEM) end

-- rank returns how many of the first count items come before the position that starts at an offset
-- in text. It compares numbers, because Lua compares strings by the server's locale.
local function rank(items, count, text, offset)
  local due, high, low = decode('>I7I4I4', text, offset + 1)
  local first = 0
  while first < count do
    local middle = floor((first + count) / 2)
    local d, h, l = decode('>I7I4I4', items, middle * ITEM + 1)
    if d < due or d == due and (h < high or h == high and l < low) then first = middle + 1 else count = middle end
  end
  return first
end

-- pageAt returns the page that has a position, or would have it. It is nil before the first page.
local function pageAt(list, position)
  return redis.call('ZREVRANGEBYLEX', KEYS.order, '(' .. list .. position .. '\255', '[' .. list, 'LIMIT', '0', '1')[1]
end

local function pagesAfter(list, page, count)
  return redis.call('ZRANGEBYLEX', KEYS.order, '(' .. page, '(' .. list .. '\255', 'LIMIT', '0', count)
end

-- walk gives visit the items of a list from a position on, a page at a time, until it returns true.
-- It first asks for count pages, or else for one.
local function walk(list, from, visit, count)
  local page = from and pageAt(list, from)
  if page then
    local items = itemsOf(page)
    if visit(items:sub(rank(items, #items / ITEM, from, 0) * ITEM + 1)) then return end
  end
  page = page or list
  count = count or 1
  repeat
    local pages = pagesAfter(list, page, count)
    for _, later in ipairs(pages) do
      page = later
      if visit(itemsOf(page)) then return end
    end
    local ended = #pages < count
    count = math.min(count * 3, 9)
  until ended
end
