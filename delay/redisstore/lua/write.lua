-- Carries out a plan, if all is as the plan expects. plan.go lists the arguments. Returns a word
-- if it has written, and nothing if something has changed since the plan was made.
local at = 7

local function nextList()
  local count = tonumber(ARGV[at + 1])
  local first = at + 2
  at = at + 1 + count
  if count <= CHUNK then return {unpack(ARGV, first, at)} end
  local list = {}
  for i = first, at do list[i - first + 1] = ARGV[i] end
  return list
end

-- nextByHash returns a list for each of some of the hashes that follow the shard's own keys.
local function nextByHash()
  local lists = {}
  for _, hash in ipairs(nextList()) do lists[tonumber(hash)] = nextList() end
  return lists
end

local wantedTerm, receipt, oldReceipt, newReceipt = unpack(ARGV, 1, 4)
local limit, growth, soon = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
if wantedTerm ~= '' and wantedTerm ~= term then return redis.error_reply('NOTLEADER the term is over') end
if receipt ~= '' and (redis.call('HGET', KEYS.receipts, receipt) or '') ~= oldReceipt then
  return redis.error_reply('RECEIPT it has changed')
end
local function isFull()
  local entries = math.max(redis.call('ZCARD', KEYS.overflow),
    redis.call('ZCARD', KEYS.expiries))
  return messages + math.max(growth, 1) > limit or entries > limit
end
if limit > 0 and isFull() then
  return redis.error_reply('SHARDFULL it holds all that it may')
end

local flights = nextList()
local marks = nextList()
for n, mark in ipairs(collect(flights, function(...) return redis.call('HMGET', KEYS.flying, ...) end)) do
  if (mark or '') ~= marks[n] then return {} end
end

local records = readHashes(nextByHash())
local heads = nextByHash()
for hash, found in pairs(records) do
  local wanted = heads[hash] or {}
  for n, record in ipairs(found) do
    local head = wanted[n] or ''
    if head == '' and record and record ~= '' then return {} end
    if head ~= '' and (not record or record:sub(1, #head) ~= head) then return {} end
  end
end

if not takeFromFormat1(nextList) then return {} end

countMessages(growth)
if receipt ~= '' then redis.call('HSET', KEYS.receipts, receipt, newReceipt) end
writeHashes(nextByHash())
trimHashes(nextByHash())
inChunks(nextList(), function(...) redis.call('HDEL', KEYS.flying, ...) end)
editLists(nextList(), without)
editLists(nextList(), merged)

local buckets = nextList()
local leaving = nextList()
editIndex(buckets, leaving, nextList())
local hours = nextList()
editTallies(hours, nextList())
local lanes = nextList()
local summaries = {}
for i = 1, #lanes, 3 do push(summaries, summarize(lanes[i], lanes[i + 1], lanes[i + 2], soon)) end
logChanges(summaries)
inChunks(nextList(), function(...) redis.call('ZADD', KEYS.expiries, ...) end)
inChunks(nextList(), function(...) redis.call('ZREM', KEYS.expiries, ...) end)

-- Damage to the history must not fail a release.
local events = nextList()
if #events > 0 and not pcall(remember, events) then return {'written', 'without its events'} end
return {'written'}
