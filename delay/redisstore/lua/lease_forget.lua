if redis.call('EXISTS', KEYS.leases) == 1 then return {} end
redis.call('DEL', KEYS.cursors)
redis.call('DEL', KEYS.marks)
return {'made'}
