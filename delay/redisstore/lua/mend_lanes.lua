-- ARGV[2...]: lanes whose summaries or counts of copies are to be made anew. Returns nothing.
for i = 2, #ARGV do
  summarize(ARGV[i])
  recountCopies(ARGV[i])
end
return {}
