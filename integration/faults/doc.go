// Package faults checks tminus's promises while its parts fail.
//
// A scenario runs real processes under a steady flow of delayed sends and cancels,
// strikes them with faults, and keeps a history of what producers were told and
// what the broker stored. The history must show that nothing acknowledged was lost,
// nothing was early, nothing cancelled was delivered unless the answer warned of it,
// repeats stayed within what was in flight, first deliveries kept their lane's order,
// and a hung broker's messages were rerouted in time. What was in flight is known from
// a journal that each replica keeps of its claims and settlements.
//
// Some scenarios also set, replace and cancel named timers, with retries and in transactions. A name must
// never have two timers, a confirmed cancel or a rollback must never be delivered, and no commit may be lost.
//
// Others consume over gRPC and ONS HTTP. Every message must be acknowledged or dead-lettered, none may go to
// two consumers within its invisible time, and in an ordered group none may overtake another of its key.
//
// `make integration` runs a few short scenarios. The commit decides which, and their seed.
// `make faults` runs all of them on a fresh seed. TMINUS_FAULT_SEED repeats a run's choices of
// faults, victims, pauses and traffic; it cannot repeat how the processes were scheduled.
//
// # Faults
//
// Replicas are killed, frozen, cut off from Redis, and made to lose its replies, also with their clocks 30 s apart.
// Redis and the broker are killed, and Sentinel and Cluster fail over. These strike alone and in pairs. A fail-over
// to a lagging Redis replica, a rolling restart, and Pebble's 200 kills and 50 power cuts strike only alone. So do
// a broker that hangs, an account that is revoked, and a broker's fail-over under a controller.
//
// Every fault strikes during a release: one batch is kept claimed and unsettled until it has struck.
//
// # Rules
//
//   - Every acknowledged message arrives intact, unless it was cancelled, or its cancel failed during a fault or
//     after a second or more. It counts as lost only once the store is empty.
//   - None is stored before its time, and its TMINUS_DUE is what the producer asked for.
//   - A message never arrives after a recall that succeeded, or a cancel with no warning. With a warning, it may
//     arrive only from a send that began before the cancel, and that a fault left unconfirmed.
//   - A hung broker's messages are rerouted in time, unless they have a sharding key. Then they never are.
//   - Each repeat follows a claim that lost its process, its lease or the broker's answer, during a fault or a
//     stall that can cause that. One fault allows 256 repeats a queue. A settled message is never claimed again.
//   - On each broker, a lane's first deliveries go by due time. With equal times, a send that was answered before
//     another began on the same replica stays ahead. Retries after parking and after a fail-over are exempt.
//   - No receive that began after an acknowledgement was confirmed returns that message.
//
// A stall counts only if it lasts 2 s, which times a call out, or if shorter ones add up to 4 s, which can lose a
// lease. Without one, a rolling restart may repeat nothing.
//
// The rules must also catch broken set-ups: a store that answers before it syncs, one that keeps a replaced timer,
// a group that is not ordered, a scheduler that outlives its lease, and fail-overs with --redis-wait 0 or
// --keep-unconfirmed 0.
//
// A failure prints the command that repeats it. `make faults ARGS='-run TestFaults/LeaderFrozen'` runs one
// scenario.
package faults
