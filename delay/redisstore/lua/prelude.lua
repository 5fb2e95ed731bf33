-- What every script of a shard starts with. layout.go describes the keys, and source.go
-- says how the scripts name them. Ids travel as bytes: Lua's numbers cannot hold one.

-- Lua's stack limits how many arguments one command can have.
local CHUNK = 1000

-- inChunks calls f with a list's items as its arguments, a part of the list at a time.
local function inChunks(list, f)
  for i = 1, #list, CHUNK do f(unpack(list, i, math.min(i + CHUNK - 1, #list))) end
end

-- collect is inChunks for a function that returns a list. It joins those lists.
local function collect(list, f)
  if #list == 0 then return list end
  if #list <= CHUNK then return f(unpack(list)) end
  local all = {}
  inChunks(list, function(...)
    for _, value in ipairs(f(...)) do all[#all + 1] = value end
  end)
  return all
end

local function push(list, a, b)
  local n = #list
  list[n + 1] = a
  list[n + 2] = b
end

local function now()
  local t = redis.call('TIME')
  return t[1] * 1000 + math.floor(t[2] / 1000)
end

-- A notice is a hint, so an account that may not publish must not fail the script.
local function notify(text) redis.pcall('PUBLISH', KEYS.wake, text) end
