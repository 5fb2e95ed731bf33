-- ARGV[2]: a key that the messages have, or nothing. ARGV[3...]: places that may be listed.
-- Returns those that it has repaired.
local mended = {}
for i = 3, #ARGV do
  for _, set in ipairs({waiting, parked, copyPlaces}) do
    if lists(set, ARGV[i]) and mend(set, ARGV[i], ARGV[2]) then push(mended, ARGV[i]) end
  end
end
return mended
